"""Wasserstein singular vectors of any non-negative matrix."""
