"""Algorithm 1 as pure functions: a configuration gives a tree, and the tree gives content-keyed tasks."""
