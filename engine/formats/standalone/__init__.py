"""The scripts that exports include. They run without this package, from an archive of the modules that they import."""
