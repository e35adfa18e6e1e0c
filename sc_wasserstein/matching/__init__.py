"""Which cells of one sample are like which of another, and what it takes to bring them together."""
