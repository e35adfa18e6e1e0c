"""What references say about a target: which of their cells are like its own, and how those changed."""
