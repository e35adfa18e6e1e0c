"""The cells that a prediction reads, checked once and served as samples."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._limits import require_memory
from .._report import warn
from ..trends.inputs.sample import Sample
from .coordinates import read_coordinates
from .matrix import read_expression, read_outside

if TYPE_CHECKING:
    from collections.abc import Callable

    from anndata import AnnData

    from .._units import StatedUnits, Units

    Sampler = Callable[[np.ndarray, Units], Sample]

# A stored value and its index: as read, on the common scale, and once more while being joined.
BYTES_PER_VALUE = 24


class Cells:
    """Chosen rows of an object, in its genes alone. Methods take ascending positions in the object."""

    def __init__(
        self,
        adata: AnnData,
        rows: np.ndarray,
        layer: str | None,
        use_rep: str | None,
        units: StatedUnits | None,
        n_predicted: int,
    ) -> None:
        self.adata, self.layer, self.use_rep, self.stated = adata, layer, use_rep, units
        self.expression = read_expression(adata, layer, rows=rows, units=units, signed=True)
        self.is_gene = self.expression.is_gene
        if self.is_gene.sum() < 2:
            raise ValueError(
                f"The object has {self.is_gene.sum()} genes, and at least two are needed. Check your filters."
            )
        n_rows = len(rows) + 2 * n_predicted  # a predicted cell is stored with its change
        require_memory(
            BYTES_PER_VALUE * self.expression.n_detected.mean() * n_rows,
            f"Holding {len(rows) + n_predicted:,} observed and predicted cells of {adata.n_vars:,} genes",
            "Pass fewer genes, references, targets or states, a part of the target, or a lower max_cells.",
        )
        self._coordinates = None if use_rep is None else read_coordinates(adata, use_rep, rows)
        self._is_usable = self._find_usable()
        self.outside = read_outside(adata, self.expression)

    def is_usable(self, rows: np.ndarray) -> np.ndarray:
        return self._is_usable[self._local(rows)]

    def totals(self, rows: np.ndarray) -> np.ndarray:
        totals, units = (self.expression.totals + self.outside)[self._local(rows)], self.expression.units
        return np.rint(totals / units.molecule) * units.molecule if units.is_discrete else totals

    def values(self, rows: np.ndarray) -> sparse.csr_array:
        """The values in the input's units, read from the object."""
        values = self.expression.take(self._local(rows))
        return values if self.is_gene.all() else values[:, self.is_gene]

    def units(self, baselines: np.ndarray) -> Units:
        """The input's units, with counts brought to the median depth of these rows.

        Later cells, which may be another target's, have no say in that depth.
        """
        units = self.expression.units
        if units.kind != "counts":
            return units
        if not units.is_discrete:  # what one molecule is worth is then an estimate too
            estimate = read_expression(self.adata, self.layer, rows=baselines, units="counts").units
            return replace(estimate, is_discrete=False)
        return units.at_depth_of(self.totals(baselines))

    def require_units_of(self, baselines: np.ndarray) -> None:
        """Refuse later cells that change how counts at baseline are read, for they may be a target's own."""
        joint = self.expression.units
        if joint.is_discrete and joint.molecule == 1:  # every part of raw counts is read alike
            return
        own = read_expression(self.adata, self.layer, rows=baselines, units=self.stated, signed=True).units
        if own.is_discrete and not (joint.is_discrete and np.isclose(own.molecule, joint.molecule)):
            raise ValueError(
                "The baseline cells hold whole counts and some later cells do not, so the targets would be "
                "read in other units than each is alone. Process all cells alike, or predict one at a time."
            )

    def sampler(self) -> Sampler:
        """What makes samples of these cells. Experiments that ask for the same ones share the work on them.

        It holds a copy of all the values, so let it go once the samples are made.
        """
        values, made = self.values(self.expression.source_rows), {}

        def sample_of(rows: np.ndarray, units: Units) -> Sample:
            key, local = (rows.tobytes(), units), self._local(rows)
            if key not in made:
                points = None if self._coordinates is None else self._coordinates[local]
                made[key] = Sample(values[local], units, self.outside[local], points)
            return made[key]

        return sample_of

    def _local(self, rows: np.ndarray) -> np.ndarray:
        return self.expression.source_rows.searchsorted(rows)

    def _find_usable(self) -> np.ndarray:
        is_cell, coordinates = self.expression.is_cell, self._coordinates
        # Beside coordinates, values that are all zero are only a placeholder.
        is_placeholder = coordinates is not None and not self.expression.n_detected.any()
        is_empty = ~is_cell & (not is_placeholder)
        faults = {
            "are zero in every gene": is_empty & (self.expression.n_detected == 0),
            "have as few genes as empty droplets": is_empty & (self.expression.n_detected > 0),
        }
        if coordinates is not None:
            faults[f"have no coordinates in .obsm[{self.use_rep!r}]"] = np.isnan(coordinates[:, 0])
        is_faulty = np.any(list(faults.values()), axis=0)
        if is_faulty.any():
            fault = " or ".join(name for name, found in faults.items() if found.any())
            warn(f"{is_faulty.sum()} cells {fault} and are not used. Those of the target stay as they are.")
        return ~is_faulty
