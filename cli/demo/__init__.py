"""`meritnet demo`."""
