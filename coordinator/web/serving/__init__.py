"""What the dashboard shows of a task's service to its customers, and to whom."""
