"""Answering customers, beside the rounds. service.py connects the parts."""
