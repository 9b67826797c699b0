"""A copy of a finished agent of another run, or of its two students."""
