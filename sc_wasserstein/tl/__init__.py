"""Tools: read an AnnData, compute, and store or return the result."""

from ._compare_samples import compare_samples
from ._cross_validate import cross_validate
from ._explain_distance import explain_distance
from ._gene_modules import gene_modules
from ._groups import group_distances
from ._map_cells import map_cells
from ._neighbors import neighbors
from ._parallel_trends import parallel_trends
from ._singular_vectors import singular_vectors
from ._treatment_effect import treatment_effect

__all__ = [
    "compare_samples",
    "cross_validate",
    "explain_distance",
    "gene_modules",
    "group_distances",
    "map_cells",
    "neighbors",
    "parallel_trends",
    "singular_vectors",
    "treatment_effect",
]
