"""From answers to payouts. Pure: the daemon, `score` and `audit` all go through `settlement.settle`."""
