"""The coordinator as a whole, and the daemon that runs it."""
