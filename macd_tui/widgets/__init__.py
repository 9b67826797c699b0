"""Widgets that screens and tabs share."""
