"""A task's configuration and data, resolved into rules and a source of rows."""
