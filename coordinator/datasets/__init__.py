"""A task's table as features, labels and row keys."""
