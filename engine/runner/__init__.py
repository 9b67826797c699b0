"""The controller, which schedules a workspace, and its workers."""
