"""Reading users' files into typed columns. Nothing here knows about tasks."""
