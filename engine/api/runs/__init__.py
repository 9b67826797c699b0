"""Planning, starting, monitoring, stopping and deleting runs."""
