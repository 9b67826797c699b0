"""Reading, searching and sampling the synthetic corpus of a run, also while it is being translated."""
