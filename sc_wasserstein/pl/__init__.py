"""Plots of stored results. They only read."""

from ._batch_mixing import batch_mixing
from ._convergence import convergence
from ._effects import gene_effects, population_effects
from ._explanation import explanation
from ._gene_map import gene_map
from ._heat_maps import cell_distances, gene_distances, group_distances
from ._module_scores import module_scores
from ._predicted_cells import prediction, velocity
from ._predicted_genes import gene_distributions, predicted_change, time_course
from ._response import response, response_map
from ._sample_map import sample_distances, sample_map
from ._sample_tests import abundance, donor_responses, gene_shifts, shifts
from ._trust import reference_weights, validation

__all__ = [
    "abundance",
    "batch_mixing",
    "cell_distances",
    "convergence",
    "donor_responses",
    "explanation",
    "gene_distances",
    "gene_distributions",
    "gene_effects",
    "gene_map",
    "gene_shifts",
    "group_distances",
    "module_scores",
    "population_effects",
    "predicted_change",
    "prediction",
    "reference_weights",
    "response",
    "response_map",
    "sample_distances",
    "sample_map",
    "shifts",
    "time_course",
    "validation",
    "velocity",
]
