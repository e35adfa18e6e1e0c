"""Tools: read an AnnData, compute, and store or return the result."""
