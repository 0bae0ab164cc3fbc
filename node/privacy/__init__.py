"""A node's metered queries on a task's private training table."""
