"""What `engine setup` installs: the packages that cannot be ordinary dependencies."""
