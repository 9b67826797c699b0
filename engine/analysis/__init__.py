"""Metrics, model selection, significance tests and reports."""
