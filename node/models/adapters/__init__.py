"""Models that do not take a `Batch` themselves. Each adapter is a function of the batch."""
