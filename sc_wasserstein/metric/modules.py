"""Modules: sets of genes that lie close together and stand above the noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._power_sums import power_sums

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scipy import sparse

#: As shares of the mean distance between genes: how far a gene may lie from the gene that it follows, and
#: from its module's clearest gene. The second keeps a continuum from becoming one long chain.
STEP, RADIUS = 0.2, 0.6
#: Below this, a module's score would be more noise than signal.
MIN_SUPPORT = 0.5


@dataclass(frozen=True)
class Modules:
    """Modules, numbered from the best supported."""

    #: Each gene's module, or −1 for none.
    numbers: np.ndarray
    #: For each module, the share of its score's variance that is signal.
    support: np.ndarray


def signal_beyond_noise(signal: np.ndarray, n_components: int, n_cells: int, n_genes: int) -> np.ndarray:
    """Each gene's ratio of signal to noise, less what as many components of pure noise would give it.

    Components are fitted to the genes that they explain. In a cells × genes matrix of noise, a leading one
    explains (1 / √cells + 1 / √genes)² of the average gene, by the Marchenko–Pastur law.
    """
    ratio = signal / np.maximum(1 - signal, 0.01)
    return ratio - n_components * (n_cells**-0.5 + n_genes**-0.5) ** 2


def find_modules(distances: np.ndarray, strength: np.ndarray, resolution: float, min_size: int) -> Modules:
    """Cluster the genes whose `strength`, from `signal_beyond_noise`, is positive.

    Support is the reliability of the best sum of a module's genes, S / (1 + S) for a total strength S.
    """
    n_genes = len(distances)
    mean = distances.sum(dtype=np.float64) / max(n_genes * (n_genes - 1), 1)
    ranked = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > 0)]
    hubs = ranked[_follow_stronger(distances[np.ix_(ranked, ranked)] / (mean or 1), resolution)]

    sizes = np.bincount(hubs, minlength=n_genes)
    totals = np.bincount(hubs, strength[ranked], minlength=n_genes)
    support = totals / (1 + totals)
    kept = np.flatnonzero((sizes >= min_size) & (support >= MIN_SUPPORT))
    kept = kept[np.argsort(-support[kept], kind="stable")]

    number_of_hub, numbers = np.full((2, n_genes), -1)
    number_of_hub[kept] = np.arange(len(kept))
    numbers[ranked] = number_of_hub[hubs]
    return Modules(numbers, support[kept])


def _follow_stronger(distances: np.ndarray, resolution: float) -> np.ndarray:
    """For genes in order of strength, the hub that each reaches by following its nearest stronger gene.

    The order hardly changes between samples, which makes this steadier than a tree that is cut.
    """
    hubs = np.arange(len(distances))
    if len(distances) < 2:
        return hubs
    # In a small panel even related genes lie further apart, so the step is at least the typical one.
    typical = np.median([distances[gene, :gene].min() for gene in hubs[1:]])
    step, radius = max(STEP, typical) / resolution, RADIUS / resolution
    for gene in range(1, len(distances)):
        is_in_reach = distances[gene, hubs[:gene]] <= radius
        steps = np.where(is_in_reach, distances[gene, :gene], np.inf)
        if steps.min() <= step:
            hubs[gene] = hubs[steps.argmin()]
    return hubs


@dataclass(frozen=True)
class Scorer:
    """A module's score is a weighted mean of its standardised genes. Arrays have an entry for each gene."""

    modules: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, blocks: Iterable[sparse.csr_array], modules: np.ndarray, weights: np.ndarray) -> Scorer:
        """`blocks` hold cells in these genes."""
        sums, n_cells = np.zeros((3, len(modules))), 0
        for block in blocks:
            sums += power_sums(block)
            n_cells += block.shape[0]
        _, mean, square = sums / max(n_cells, 1)
        return cls(modules, weights, mean, np.sqrt(np.maximum(square - mean**2, 0)))

    def __call__(
        self, blocks: Iterable[sparse.csr_array], is_measured: np.ndarray | bool = True
    ) -> np.ndarray:
        """Cells by modules. A module of which no gene was measured is NaN."""
        weights = (self.modules[:, None] == np.arange(self.modules.max(initial=-1) + 1)) * (
            self.weights * is_measured
        )[:, None]
        weights /= np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
        weights /= np.where(self.spread > 0, self.spread, np.inf)[:, None]
        return np.vstack([(block @ weights - self.mean @ weights).astype(np.float32) for block in blocks])
