"""Stored results as tidy tables."""

from ._cells import cell_distances
from ._genes import gene_distances, gene_modules, nearest_genes
from ._response import response
from ._samples import abundance, gene_shifts, samples

__all__ = [
    "abundance",
    "cell_distances",
    "gene_distances",
    "gene_modules",
    "gene_shifts",
    "nearest_genes",
    "response",
    "samples",
]
