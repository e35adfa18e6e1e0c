"""Rid a small prediction of correlations that arose by chance, by swapping values between like cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from ..._compiled import VECTORISE, compiled

if TYPE_CHECKING:
    from collections.abc import Sequence

#: The most responsive genes take part, unless the target is too large to show much by chance.
MAX_GENES = 200
MAX_CELLS = 500
N_ROUNDS = 20
CELLS_PER_ROUND = 64
#: Predicted cells share their matches, so chance correlates them more than it would independent cells.
CHANCE_FACTOR = 2


def borrow_correlations(
    values: np.ndarray, lent: np.ndarray, subpopulations: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Move the covariance of `values` (cells by genes) towards `lent`, as far as chance explains the gap.

    In each round, each gene trades values between the two cells, of a few from one subpopulation, that
    bring its covariances closest to those wanted. So every subpopulation keeps each gene's values.
    """
    n_cells, own = len(values), np.cov(values.T, ddof=0)
    spread, lent_spread = np.sqrt(own.diagonal()), np.sqrt(lent.diagonal())
    scale = np.divide(spread, lent_spread, out=np.ones(len(spread)), where=lent_spread > spread)
    lent = lent * np.outer(scale, scale)
    np.fill_diagonal(lent, 0)
    # References lend their correlations only as far as the prediction shows the same ones.
    agreement = np.clip(np.vdot(own, lent) / (np.vdot(lent, lent) or 1), 0, 1)
    gap = own - agreement * lent
    np.fill_diagonal(gap, 0)
    by_chance = CHANCE_FACTOR * (own.trace() ** 2 - np.sum(own.diagonal() ** 2)) / n_cells
    excess = n_cells * gap * min(by_chance / (np.vdot(gap, gap) or 1), 1)

    values, sizes = values.astype(np.float64), np.array([len(rows) for rows in subpopulations])
    for part in rng.choice(len(sizes), N_ROUNDS, p=sizes / n_cells):
        cells = rng.permutation(subpopulations[part])[:CELLS_PER_ROUND]
        some = values[cells]
        _trade(some, excess, cdist(some, some, "sqeuclidean"), np.zeros(len(cells)))
        values[cells] = some
    return values


@compiled(fastmath=VECTORISE)
def _trade(values: np.ndarray, excess: np.ndarray, apart: np.ndarray, pull: np.ndarray) -> None:
    """Make each gene's best swap, and keep `excess`, the surplus in the sums of products, up to date.

    Swapping gene g between cells i and j adds d (xᵢ − xⱼ) to its row e of `excess`, with d = x_jg − x_ig.
    That changes ‖e‖² by 2 d ⟨e, xᵢ − xⱼ⟩ + d² ‖xᵢ − xⱼ‖², over the other genes. `apart` holds the squared
    distances between the cells, and `pull` has room for each ⟨e, xᵢ⟩.
    """
    n_cells, n_genes = values.shape
    for gene in range(n_genes):
        best, first, second = 0.0, 0, 0
        for i in range(n_cells):
            total = 0.0
            for other in range(n_genes):
                total += excess[gene, other] * values[i, other]
            pull[i] = total
            for j in range(i):
                step = values[j, gene] - values[i, gene]
                apart[i, j] -= step**2
                change = step * (2 * (pull[i] - pull[j]) + step * apart[i, j])
                if change < best:
                    best, first, second = change, i, j

        step = values[second, gene] - values[first, gene]
        for other in range(n_genes):
            excess[gene, other] += step * (values[first, other] - values[second, other])
            excess[other, gene] = excess[gene, other]
        excess[gene, gene] = 0
        values[first, gene], values[second, gene] = values[second, gene], values[first, gene]
        for i in range(n_cells):
            for j in range(i):
                apart[i, j] += (values[i, gene] - values[j, gene]) ** 2
