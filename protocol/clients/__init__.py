"""Parties that listen to coordinators: the common base, and the readers."""
