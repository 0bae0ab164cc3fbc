"""Differential privacy: noise and accounting through OpenDP, the budget of labels, and the meter."""
