"""Public corpora. Each has a module of the same name that defines `DATASET`."""
