"""The form that configures and starts a run."""
