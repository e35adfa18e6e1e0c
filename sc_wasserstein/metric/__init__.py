"""Wasserstein singular vectors of any non-negative matrix."""

from ._geometry import Geometry
from ._iteration import History, Side, SingularVectors, power_iteration
from ._singular_vectors import Metric, singular_vectors

__all__ = ["Geometry", "History", "Metric", "Side", "SingularVectors", "power_iteration", "singular_vectors"]
