"""The workspace: a SQLite database and content-keyed artifacts."""
