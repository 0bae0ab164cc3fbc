"""The broker that a command starts for itself."""
