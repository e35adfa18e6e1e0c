"""The two places where batches enter a fit: the components on a sample, and then every cell's profile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._matrices import directions_of
from ...matching.agreement import how_well_matched
from ...matching.correction import N_REGIONS, Correction, fit_correction
from ...matching.support import chance_of_sharing, may_be_types
from ..profiles.components import Components, fit_components
from ..profiles.histograms import enriched
from .genes import coverage, measured_by_all, where_measured

if TYPE_CHECKING:
    from scipy import sparse

    from ...matching.batches import Batches

#: The genes whose enrichment the matching compares.
N_BINS = 1000
#: The mean cost of a match is this much for transport, and this much times the cosine distance.
TRANSPORT_COST, DIRECTION_COST = 1.2, 0.6


@dataclass(frozen=True)
class Integration:
    """What is kept of a correction. The arrays of cells have a row for each cell that took part."""

    uncorrected: np.ndarray
    #: From zero to one: see `how_well_matched`.
    matched: np.ndarray
    #: The linear part of the correction, which new batches need too.
    weights: np.ndarray
    #: For each batch, the probability that it shares cells with the others.
    support: np.ndarray
    may_be_types: bool


@dataclass(frozen=True)
class CentresOfMass:
    """The learned distance as far as it is known before the iteration.

    Under much entropy, transport between two histograms is close to the squared distance between
    their centres of mass. That tells kinds of cell apart far better than their directions alone.
    """

    #: Enrichment = directions @ basisᵀ, and where each of those bins lies.
    basis: np.ndarray
    bin_positions: np.ndarray

    @classmethod
    def of(cls, components: Components) -> CentresOfMass:
        bins = np.argsort(-components.signal, kind="stable")[:N_BINS]
        return cls(components.basis[bins], directions_of(components.loadings[bins]))

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        """The points between which these cells are matched."""
        centres = enriched(directions @ self.basis.T) @ self.bin_positions
        centres *= np.sqrt(TRANSPORT_COST / max(centres.var(axis=0).sum(), 1e-12))
        return np.hstack([centres, DIRECTION_COST**0.5 * directions])


def fit_across_batches(
    values: sparse.csr_array,
    allowed: np.ndarray,
    batches: Batches,
    n_jobs: int | None,
    *,
    tolerance: float = 1,
    n_regions: int = N_REGIONS,
    panel_share: float = 0,
) -> tuple[Components, Correction]:
    """Components whose loadings describe the cells and not their batches, and the correction of scores."""
    covered = coverage(values, batches)
    components = fit_components(values, measured_by_all(allowed, covered), n_jobs, batches, panel_share)
    scores = components.scores(values, n_jobs).astype(np.float32)

    order = _stable_shuffle(values)
    profiles, shuffled = scores[order], batches[order]
    support = chance_of_sharing(profiles, values[order][:, components.genes], shuffled, tolerance)
    locate = CentresOfMass.of(components)
    correction = fit_correction(profiles, shuffled, support, locate, tolerance=tolerance, n_regions=n_regions)

    offsets = batches.means(scores) * support[:, None]
    components = components.describing(scores - offsets[batches.codes], instead_of=scores)
    return where_measured(components, values, batches, covered), correction


def integrate(
    profiles: np.ndarray, batches: Batches, correction: Correction
) -> tuple[np.ndarray, Integration]:
    """Correct these profiles, and record how that went."""
    corrected = correction(profiles, batches)
    matched = how_well_matched(directions_of(corrected), batches)
    return corrected, Integration(
        profiles, matched, correction.weights, correction.support, may_be_types(profiles, batches)
    )


def _stable_shuffle(values: sparse.csr_array) -> np.ndarray:
    """A shuffle in which each cell's own values decide its place, so that one cell more moves no other."""
    totals = values.sum(axis=1, dtype=np.float64)
    scattered = np.sqrt(2) * np.diff(values.indptr) + 3 * (totals - totals.mean()) / (totals.std() or 1)
    return np.argsort(scattered % 1, kind="stable")
