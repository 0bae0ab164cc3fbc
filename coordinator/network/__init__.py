"""The coordinator's side of the broker: who is live, who is admitted, and what is sent."""
