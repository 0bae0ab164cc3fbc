"""Messages, and how they are encoded and signed."""
