"""Bundles of past rounds, and checking them without the coordinator."""
