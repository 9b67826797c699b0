"""Students: supervised models trained on the synthetic corpus. Each kind is a package with a `spec` module."""
