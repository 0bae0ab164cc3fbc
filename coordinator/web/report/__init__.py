"""One page that compares models: of files, or of a running task. Start at `content.py`."""
