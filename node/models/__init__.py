"""Loading a model, calling it, and encoding what it returns."""
