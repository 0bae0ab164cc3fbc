"""Results and weights: the signed JSON that a coordinator publishes."""
