"""The `meritnet` command. Nothing here is for importing."""
