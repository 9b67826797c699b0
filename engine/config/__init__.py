"""The typed configuration, its presets, and loading it from TOML."""
