"""Genes that some batches never measured, and that a join has filled with zeros."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._gaps import measured_genes
from ..._units.record import with_values
from ..profiles.genes import moments, regularised_spread

if TYPE_CHECKING:
    from scipy import sparse

    from ...matching.batches import Batches
    from ..profiles.components import Components

#: Components are fitted on the genes that all batches measured, if those are at least this share.
ENOUGH_SHARED = 0.2


def coverage(values: sparse.csr_array, batches: Batches) -> np.ndarray:
    """For each gene, the share of the cells whose batch measured it."""
    sizes = batches.sizes
    detections = batches.means(with_values(values, np.ones_like(values.data))) * sizes[:, None]
    return 1 - sizes @ ~measured_genes(detections.round(), sizes) / sizes.sum()


def measured_by_all(allowed: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Those of the `allowed` genes that every batch measured; or all of them, if too few would be left."""
    shared = allowed[covered[allowed] == 1]
    return shared if len(shared) >= max(ENOUGH_SHARED * len(allowed), 2) else allowed


def where_measured(
    components: Components, values: sparse.csr_array, batches: Batches, covered: np.ndarray
) -> Components:
    """With the loadings of the other genes taken within the batches that measured them."""
    genes = np.flatnonzero(covered < 1)
    if len(genes) == 0:
        return components
    partial, shares, scores = values[:, genes], covered[genes], components.scores(values)
    standardised = (scores - batches.means(scores)[batches.codes]) / scores.std(axis=0)
    covariances = partial.T @ standardised / (len(scores) * shares[:, None])
    mean, variance, detections = moments(partial)
    variance = np.maximum(variance - batches.variance_between(partial), 0)
    spread = regularised_spread(mean / shares, variance / shares, detections)
    loadings, remainder = components.loadings.copy(), components.remainder.copy()
    loadings[genes] = covariances * components.taper / spread[:, None]
    remainder[genes] = 0
    return replace(components, loadings=loadings, remainder=remainder)
