"""The plain types that all other layers share, with their stored forms."""
