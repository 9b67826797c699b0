"""Agents. Each kind is a package with a `spec` module, which `engine.config.kinds` registers."""
