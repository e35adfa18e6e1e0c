"""The principal components that stand above the noise, and the genes that carry them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._matrices import row_range, take_columns, unit
from ..._workers import Workers
from ...transport._thin_products import times, transposed_times
from .genes import largest, moments, most_dispersed, regularised_spread
from .standardised import Standardised, parts_of

if TYPE_CHECKING:
    from scipy import sparse

    from ...matching.batches import Batches

#: Genes that the first decomposition starts from, and genes that the second one adds.
N_DISPERSED, N_EXPLAINED = 2000, 1000
MIN_RANK, MAX_RANK = 5, 80
#: Components this close to the noise come and go with single cells.
MARGIN = 1.03


@dataclass(frozen=True)
class Components:
    """A cell's scores are (values[:, genes] − mean) @ projection."""

    genes: np.ndarray
    mean: np.ndarray
    projection: np.ndarray
    #: What each gene was divided by before the decomposition. The projection includes it.
    spread: np.ndarray
    #: For every gene, decomposed or not: about its correlation with each component, beyond noise.
    loadings: np.ndarray
    #: What a panel's cells keep of each gene besides that.
    remainder: np.ndarray
    #: The scores, times these weights, times the sum of those two give each gene's enrichment.
    weights: np.ndarray
    #: What scores and loadings were multiplied by, so that components near the noise count for less.
    taper: np.ndarray
    #: Each singular value, less what sequencing depth explains of it, over the largest that noise gives.
    signal_to_noise: np.ndarray

    @property
    def signal(self) -> np.ndarray:
        """Roughly the share of each gene's variance that the components explain."""
        return np.vecdot(self.loadings, self.loadings)

    @property
    def basis(self) -> np.ndarray:
        """Enrichment = scores @ basisᵀ, with a row for every gene."""
        return ((self.loadings + self.remainder) * self.weights).astype(np.float32)

    def scores(self, values: sparse.csr_array, n_jobs: int | None = 1) -> np.ndarray:
        """Scaled values of all genes, along the components."""
        parts = (take_columns(row_range(values, rows), self.genes) for rows in parts_of(values))
        blocks = Workers(n_jobs).map(times, parts, self.projection)
        return np.vstack(list(blocks)) - self.mean @ self.projection

    def describing(self, scores: np.ndarray, *, instead_of: np.ndarray) -> Components:
        """With the loadings that genes would have if the same cells had other `scores`.

        Where those lack the offsets between batches, a gene that only tells batches apart has none.
        """
        old, new = (
            np.atleast_2d(np.cov(s / instead_of.std(axis=0), rowvar=False)) for s in (instead_of, scores)
        )
        kept = np.linalg.lstsq(old, new)[0]
        return replace(self, loadings=self.loadings @ kept, remainder=self.remainder @ kept)


def fit_components(
    values: sparse.csr_array,
    allowed: np.ndarray,
    n_jobs: int | None,
    batches: Batches | None = None,
    panel_share: float = 0,
) -> Components:
    """Decompose the dispersed genes among `allowed`, then again with those that the result explains best.

    Dispersion finds the markers of rare cells. The second pass finds the broad markers that it misses.
    With `batches`, both rank the genes by how they vary within a batch.
    `panel_share` is explained in `Scaling`.
    """
    mean, variance, detections = moments(values)
    spread = regularised_spread(mean, variance, detections)
    # Each further batch can take up a component, which the correction then empties.
    max_rank = MAX_RANK + (0 if batches is None else min(batches.n_batches - 1, MAX_RANK))
    if len(allowed) <= N_DISPERSED:
        denoised = _decompose(values, allowed, mean, spread, max_rank, n_jobs)
        return _as_panel(denoised, values, mean, spread, panel_share) if panel_share else denoised
    dispersed = most_dispersed(values, allowed, N_DISPERSED, batches)
    # The strongest components are enough to rank genes, unless batches take those up.
    first = _decompose(values, dispersed, mean, spread, max_rank, n_jobs, leading_only=batches is None)
    if batches is not None:
        scores = first.scores(values, n_jobs)
        first = first.describing(scores - batches.means(scores)[batches.codes], instead_of=scores)
    explained = largest(first.signal, allowed, N_EXPLAINED)
    return _decompose(values, np.union1d(dispersed, explained), mean, spread, max_rank, n_jobs)


def stands_out(signal_to_noise: np.ndarray) -> bool:
    """Whether any component is more than noise.

    Choosing the genes that look most structured lifts the components of noise too, by up to a half if
    there are few cells. But it lifts them all alike, whereas real ones fall off from the first.
    """
    leading = np.sort(signal_to_noise)[::-1][:MIN_RANK]
    return bool(leading[0] > 1.5 or leading[0] > 1.1 * max(np.median(leading), 1))


def _as_panel(
    denoised: Components, values: sparse.csr_array, mean: np.ndarray, spread: np.ndarray, share: float
) -> Components:
    """Components that keep this `share` of what denoising takes from a cell, and of the markers' own scales.

    Among few markers, one alone may define a type, and standardising would make one that is all background
    count as much. What is signal in a marker, and so its distance to others, is still what `denoised` found.
    """
    genes = denoised.genes
    pooled = np.sqrt((1 - share) * spread**2 + share * np.mean(spread[genes] ** 2))
    whole = _decompose(values, genes, mean, pooled, MAX_RANK, n_jobs=1, denoising=1 - share)
    correlations = unit(denoised.scores(values).T) @ unit(whole.scores(values).T).T
    loadings = denoised.loadings @ correlations
    return replace(
        whole,
        loadings=loadings,
        remainder=whole.loadings - loadings,
        signal_to_noise=denoised.signal_to_noise,
    )


def _decompose(
    values: sparse.csr_array,
    genes: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    max_rank: int,
    n_jobs: int | None,
    *,
    denoising: float = 1,
    leading_only: bool = False,
) -> Components:
    """The components of these genes, each over its `spread`.

    With no `denoising`, no component is dropped, and none is brought to the size of the others.
    """
    threads = Workers(n_jobs)
    matrix = Standardised.of(values, genes, mean[genes], spread[genes], threads)
    singular, axes = matrix.components(max_rank + 1, leading_only=leading_only)
    edge = _noise_edge(singular, axes, matrix.gene_squares, values.shape[0])
    singular, axes, signal = _above(denoising * edge, singular, axes, max_rank)

    # Each gene's weighted correlation with the cells' scores.
    scores, cell_weights = matrix.times(axes), matrix.cell_weights
    beyond_depth = _share_beyond(np.log(np.diff(values.indptr)), scores)
    scores *= cell_weights[:, None] / singular / np.linalg.norm(cell_weights)
    products = threads.map(
        lambda rows: transposed_times(row_range(values, rows), scores[rows]), parts_of(values)
    )
    covariances = sum(products) - np.outer(mean, scores.sum(axis=0))
    taper = signal**0.25
    return Components(
        genes,
        mean[genes],
        projection=axes * taper / spread[genes, None],
        spread=spread[genes],
        loadings=covariances * taper / spread[:, None],
        remainder=np.zeros_like(covariances),
        weights=signal / (taper**2 * singular ** (1 + denoising)),
        taper=taper,
        signal_to_noise=singular / edge * beyond_depth,
    )


def _share_beyond(covariate: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The share of each column's length that is left once `covariate` is regressed out."""
    correlations = unit(scores.T) @ unit((covariate - covariate.mean()).round(9)[None])[0]
    return np.sqrt(np.maximum(1 - correlations**2, 0))


def _noise_edge(singular: np.ndarray, axes: np.ndarray, gene_squares: np.ndarray, n_cells: int) -> float:
    """The largest singular value of independent genes, which keep what the clear components leave."""
    is_clear = singular > _marchenko_pastur(gene_squares, n_cells)
    explained = np.square(axes[:, is_clear]) @ np.square(singular[is_clear])
    return _marchenko_pastur(gene_squares - explained, n_cells)


def _marchenko_pastur(gene_squares: np.ndarray, n_cells: int) -> float:
    """The largest singular value of independent genes with these sums of squares."""
    squares = np.maximum(gene_squares, 1e-30)
    return float(np.sqrt(squares.sum() / n_cells) + np.sqrt(squares @ squares / squares.sum()))


def _above(
    edge: float, singular: np.ndarray, axes: np.ndarray, max_rank: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The components above the edge, within the limits on their number; and each one's share of signal."""
    padded = np.r_[singular, np.zeros(max_rank + 1)]
    edge = np.clip(MARGIN * edge, padded[max_rank], 0.99 * padded[MIN_RANK])
    kept = singular > max(edge, 1e-3 * singular[0])
    return singular[kept], axes[:, kept], 1 - (edge / singular[kept]) ** 2
