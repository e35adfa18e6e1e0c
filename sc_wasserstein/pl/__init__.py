"""Plots of stored results. They only read."""
