"""Plots of stored results. They only read."""

from ._effects import gene_effects, population_effects
from ._predicted_cells import prediction, velocity
from ._predicted_genes import gene_distributions, predicted_change, time_course
from ._trust import reference_weights, validation

__all__ = [
    "gene_distributions",
    "gene_effects",
    "population_effects",
    "predicted_change",
    "prediction",
    "reference_weights",
    "time_course",
    "validation",
    "velocity",
]
