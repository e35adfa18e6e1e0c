"""From the data to the two families of histograms that the iteration compares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._kmeans import nearest_centre
from .._limits import require_distances, sample
from .._matrices import spread, take_columns, unit
from .batches.integration import fit_across_batches
from .profiles.components import N_DISPERSED, N_EXPLAINED, Components, fit_components, stands_out
from .profiles.genes import largest
from .profiles.histograms import GENE_FLOOR, as_histograms, enriched
from .profiles.landmarks import N_LANDMARKS, choose_landmarks
from .profiles.model import ProfileModel
from .profiles.scaling import Scaling, cells_in

if TYPE_CHECKING:
    from .._expression import Expression
    from ..matching.batches import Batches
    from ..matching.correction import Correction
    from .settings import Settings

#: The cells on which genes and components are chosen.
SAMPLE_SIZE = 20_000
#: The genes that the iteration compares.
N_BINS = 512
#: In a panel, a marker that is low says as much as one that is high. So every marker has mass: its
#: enrichment starts from this many standard deviations.
PANEL_BASELINE = 4


@dataclass(frozen=True)
class GeneChoice:
    """The user's wishes, each as booleans for all genes."""

    #: The only genes to use; with `None`, they are chosen from the data.
    mask: np.ndarray | None
    #: Genes that get distances in any case.
    keep: np.ndarray


@dataclass(frozen=True)
class Problem:
    """What takes part. Every index is a position in the data."""

    model: ProfileModel
    #: The genes that get distances, and those of them that are the bins of the cells' histograms.
    genes: np.ndarray
    bins: np.ndarray
    #: The cells that are the bins of the genes' histograms: the landmarks, unless all cells are.
    iterated_cells: np.ndarray
    landmarks: np.ndarray
    #: The landmarks' scaled values in all genes, by which new cells are later recognised.
    landmark_values: sparse.csr_array
    #: One row for each of `genes`.
    gene_histograms: np.ndarray
    gene_loadings: np.ndarray
    #: How many cells the components were fitted on, and each singular value over that of noise.
    n_sampled: int
    signal_to_noise: np.ndarray
    #: What makes profiles comparable across batches, if there are several.
    correction: Correction | None = None

    @property
    def has_structure(self) -> bool:
        """Whether any component stands clear of the noise."""
        return stands_out(self.signal_to_noise)


@dataclass(frozen=True)
class _Sample:
    """Cells' positions in the data, their scaled values and any batches."""

    rows: np.ndarray
    values: sparse.csr_array
    batches: Batches | None

    def expressing(self, genes: np.ndarray) -> _Sample:
        """The cells that express any of these genes."""
        kept = np.flatnonzero(np.diff(take_columns(self.values, genes).indptr))
        _require_two(kept, "cells (rows)")
        if len(kept) == len(self.rows):
            return self
        return _Sample(self.rows[kept], self.values[kept], self.batches and self.batches[kept])


def pose(
    expression: Expression,
    choice: GeneChoice,
    batches: Batches | None,
    settings: Settings,
    *,
    all_pairs: bool,
    n_jobs: int | None,
) -> Problem:
    """Choose the genes, the components and the landmarks, on a sample of the cells.

    With `all_pairs`, histograms that are not denoised have every cell as a bin.
    """
    if expression.is_signed and settings.transform != "auto":
        raise ValueError(
            f"With transform={settings.transform!r} the values are masses, but {expression.negative.sum()} "
            "cells have negative ones. Leave transform out, or clip them at zero."
        )
    rows = np.flatnonzero(cells_in(expression, is_scaled=settings.transform is not None))
    _require_two(rows, "cells (rows)")
    if batches is None:
        rows = rows[sample(len(rows), SAMPLE_SIZE, settings.seed)]
    else:
        rows = rows[batches[rows].sample(SAMPLE_SIZE, settings.seed)]
    values = expression.take(rows)
    scaling = Scaling.fit(values, expression.units, settings.transform)
    cells = _Sample(rows, scaling(values), batches and batches[rows])

    is_detected = scaling.shares > 0
    is_allowed = is_detected if choice.mask is None else is_detected & (choice.mask | choice.keep)
    allowed = np.flatnonzero(is_allowed)
    _require_two(allowed, "genes (columns)")
    wanted = np.flatnonzero(is_detected & choice.keep) if choice.mask is None else allowed
    require_distances(
        len(wanted),
        "genes",
        settings.way_to_all_pairs,
        "Leave mask_var out, or pass a smaller mask.",
    )
    if settings.transform == "auto":
        return _denoised(
            cells.expressing(allowed), scaling, allowed, wanted, settings.batch_tolerance, n_jobs
        )
    if choice.mask is None:
        wanted = np.union1d(wanted, fit_components(cells.values, allowed, n_jobs).genes)
    return _as_they_are(cells.expressing(wanted), scaling, wanted, all_pairs, n_jobs)


def _denoised(
    cells: _Sample,
    scaling: Scaling,
    allowed: np.ndarray,
    wanted: np.ndarray,
    tolerance: float,
    n_jobs: int | None,
) -> Problem:
    """Histograms of enrichment, from the components that stand above the noise."""
    panel_share = scaling.panel_share(len(allowed))
    if cells.batches is None:
        components, correction = fit_components(cells.values, allowed, n_jobs, panel_share=panel_share), None
    else:
        components, correction = fit_across_batches(
            cells.values, allowed, cells.batches, n_jobs, tolerance=tolerance, panel_share=panel_share
        )
    cells = cells.expressing(components.genes)
    profiles = components.scores(cells.values, n_jobs)
    if correction is not None and cells.batches is not None:
        profiles = correction(profiles.astype(np.float32), cells.batches)

    genes = _fill_up(components, allowed)
    bins = largest(components.signal, genes, N_BINS)
    genes = np.union1d(genes, wanted)
    basis = components.basis
    projection = components.projection.astype(np.float32)
    directions = unit(profiles)
    landmarks = choose_landmarks(directions, N_LANDMARKS)
    enrichment = profiles[landmarks] @ basis[bins].T
    baseline = PANEL_BASELINE * panel_share * float(enrichment.std())
    model = ProfileModel(
        scaling, components.genes, components.mean, projection, components.spread, basis[bins], baseline
    )
    return Problem(
        model,
        genes=genes,
        bins=bins,
        iterated_cells=cells.rows[landmarks],
        landmarks=cells.rows[landmarks],
        landmark_values=cells.values[landmarks],
        gene_histograms=enriched(basis[genes] @ directions[landmarks].T, GENE_FLOOR),
        gene_loadings=components.loadings[genes],
        n_sampled=len(cells.rows),
        signal_to_noise=components.signal_to_noise,
        correction=correction,
    )


def _fill_up(components: Components, allowed: np.ndarray) -> np.ndarray:
    """The decomposed genes, and the next best explained. Markers of a few cells are weak in any ranking."""
    room = N_DISPERSED + N_EXPLAINED - len(components.genes)
    others = np.setdiff1d(allowed, components.genes, assume_unique=True)
    return np.union1d(components.genes, largest(components.signal, others, room))


def _as_they_are(
    cells: _Sample, scaling: Scaling, genes: np.ndarray, all_pairs: bool, n_jobs: int | None
) -> Problem:
    """The cells and the genes themselves, each scaled to sum to one. Components serve only R."""
    values = take_columns(cells.values, genes)
    histograms = as_histograms(values)
    components = fit_components(histograms.astype(np.float32), np.arange(len(genes)), n_jobs)
    mean = spread(components.mean, components.genes, len(genes))
    projection = spread(components.projection, components.genes, len(genes))
    gene_spread = spread(components.spread, components.genes, len(genes), fill=1)
    model = ProfileModel(scaling, genes, mean, projection, gene_spread, None)

    directions = model.directions(histograms)
    landmarks = choose_landmarks(directions, N_LANDMARKS)
    if not all_pairs:
        # Each cell's mass goes to its nearest landmark, so that no rare gene is lost.
        owners = nearest_centre(directions, directions[landmarks])
        values = sparse.eye_array(len(landmarks), format="csr")[owners].T @ values
    return Problem(
        model,
        genes=genes,
        bins=genes,
        iterated_cells=cells.rows if all_pairs else cells.rows[landmarks],
        landmarks=cells.rows[landmarks],
        landmark_values=cells.values[landmarks],
        gene_histograms=as_histograms(values.T).toarray(),
        gene_loadings=components.loadings,
        n_sampled=len(cells.rows),
        signal_to_noise=components.signal_to_noise,
    )


def _require_two(positions: np.ndarray, what: str) -> None:
    if len(positions) < 2:
        raise ValueError(
            f"Distances need at least two {what} that are not all zero, and there are {len(positions)}. "
            "Check your filters and mask_var."
        )
