"""Wasserstein parallel trends on point clouds, whose rows may be cells, documents or images."""

from .geometry.fields import GradientField, project
from .geometry.gaussian import Gaussian
from .geometry.geodesics import Geodesic, exp_map, geodesic, log_map, parallel_transport
from .geometry.step import follow_trend
from .populations import Population
from .prediction.predict import Prediction, predict
from .recipe import METHODS, Recipe
from .validation import energy_distance, score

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
