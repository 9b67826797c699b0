"""Editing a configuration field by field, and previewing its files and its plan."""
