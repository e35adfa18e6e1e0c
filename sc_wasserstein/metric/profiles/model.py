"""From a cell's expression to its profile, and from a profile to the histogram that is transported.

A profile is all that a distance needs to know of a cell. It is the cell's scores on the principal
components if histograms are denoised, and otherwise the histogram itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from ..._matrices import spread, take_columns, unit
from ...transport._thin_products import times
from .histograms import as_histograms, enriched

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._expression import Expression
    from ..._workers import Workers
    from .scaling import Scaling

Profiles: TypeAlias = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class ProfileModel:
    """What was fitted to turn cells into profiles."""

    scaling: Scaling
    #: Scores = (scaled values[:, genes] − mean) @ projection.
    genes: np.ndarray
    mean: np.ndarray
    projection: np.ndarray
    #: What each gene was divided by before the decomposition. The projection includes it.
    spread: np.ndarray
    #: Enrichment = baseline + scores @ basisᵀ, with a row for each bin. `None` for the values themselves.
    basis: np.ndarray | None
    baseline: float = 0.0

    def read(
        self, expression: Expression, workers: Workers, alignment: sparse.csr_array | None = None
    ) -> tuple[Profiles, np.ndarray]:
        """Every row's profile, and whether it has one. Rows are first multiplied by any `alignment`."""
        rows = np.flatnonzero(self.scaling.cells_in(expression))
        results = workers.map(_read_block, expression.blocks(rows), self, alignment, label="Reading")
        profiles, has_genes = zip(*results, strict=True)
        n_rows = expression.shape[0]
        return spread(stack(profiles), rows, n_rows), spread(np.concatenate(has_genes), rows, n_rows)

    def values(self, block: sparse.csr_array) -> sparse.csr_array:
        """The scaled values of our `genes`, from the expression of all that the fit saw."""
        return take_columns(self.scaling(block), self.genes)

    def histograms(self, profiles: Profiles) -> np.ndarray:
        """One dense row for each profile."""
        if self.basis is None:
            return sparse.csr_array(profiles).toarray()
        return enriched(profiles @ self.basis.T + self.baseline)

    def directions(self, profiles: Profiles) -> np.ndarray:
        """The scores of each profile, as a unit vector."""
        return unit(self.scores(profiles) if self.basis is None else profiles.astype(np.float64))

    def scores(self, values: sparse.csr_array) -> np.ndarray:
        """Scaled values of our `genes`, along the components."""
        return times(values, self.projection) - self.mean @ self.projection


def stack(blocks: Sequence[Profiles]) -> Profiles:
    """One block of profiles beneath another."""
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def _read_block(
    block: sparse.csr_array, model: ProfileModel, alignment: sparse.csr_array | None
) -> tuple[Profiles, np.ndarray]:
    aligned = block if alignment is None else block @ alignment
    values = model.values(aligned)
    has_genes = np.diff(values.indptr) > 0
    if model.basis is None:
        return as_histograms(values), has_genes
    return (model.scores(values) * has_genes[:, None]).astype(np.float32), has_genes
