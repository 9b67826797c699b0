"""The list of runs, which is the first screen."""
