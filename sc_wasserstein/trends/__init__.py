"""Wasserstein parallel trends on point clouds."""
