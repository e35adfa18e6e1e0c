"""Wasserstein parallel trends on point clouds, whose rows may be cells, documents or images."""

from ._fields import GradientField, project
from ._gaussian import Gaussian
from ._geometry import Geodesic, exp_map, follow_trend, geodesic, log_map, parallel_transport
from ._populations import Population
from ._prediction import Prediction, predict
from ._recipe import METHODS, Recipe
from ._validation import energy_distance, score

__all__ = [
    "METHODS",
    "Gaussian",
    "Geodesic",
    "GradientField",
    "Population",
    "Prediction",
    "Recipe",
    "energy_distance",
    "exp_map",
    "follow_trend",
    "geodesic",
    "log_map",
    "parallel_transport",
    "predict",
    "project",
    "score",
]
