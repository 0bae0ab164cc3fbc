"""The joint answer: what is remembered for it, how it is fitted, and how good it is."""
