"""Measurements, each beside its baseline or target. docs/performance.md holds the current figures."""
