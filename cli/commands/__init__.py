"""What each command does. `main.py` declares their options."""
