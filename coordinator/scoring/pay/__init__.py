"""From round scores to standings, weights and payouts."""
