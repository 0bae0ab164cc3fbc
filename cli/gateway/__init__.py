"""The HTTP server of `meritnet serve`."""
