"""From cells as they were measured to populations that can be compared: at one depth, and gene for gene."""
