"""Optimal transport for scanpy: learned gene and cell distances, and counterfactual populations."""

from . import datasets, get, metric, pl, tl, transport, trends
from ._report import ConvergenceWarning, DataWarning
from ._workers import Workers

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Workers",
    "datasets",
    "get",
    "metric",
    "pl",
    "tl",
    "transport",
    "trends",
]
