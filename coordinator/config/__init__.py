"""The operator's configuration file and members file."""
