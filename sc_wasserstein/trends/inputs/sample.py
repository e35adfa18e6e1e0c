"""The cells of one group in one state, in the input's units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._units.record import row_totals, with_values
from ..populations import Population

if TYPE_CHECKING:
    from scipy import sparse

    from ..._units import Units


@dataclass(frozen=True, eq=False)
class Sample:
    """Cells as they were measured, with the way to the common scale and back."""

    values: sparse.csr_array
    units: Units
    #: For counts, each cell's molecules in genes that the object does not hold, as beside a panel.
    outside: np.ndarray
    coordinates: np.ndarray | None = None
    #: The genes that were measured, if not all; and the share of the cells' molecules that lies in them.
    measured: np.ndarray | None = None
    coverage: float = 1.0
    _thinned: dict[tuple[float, float], Sample] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def totals(self) -> np.ndarray:
        """Each cell's linear sum."""
        return row_totals(self.units.linear(self.values)) + self.outside

    @cached_property
    def detections(self) -> np.ndarray:
        """For each gene, the number of cells in which it is not zero."""
        return np.bincount(self.values.indices, minlength=self.values.shape[1])

    @cached_property
    def molecule_sizes(self) -> tuple[np.ndarray, bool]:
        """The linear value of one molecule in each cell, and whether that is more than a guess."""
        return self.units.molecule_sizes(self.values)

    @cached_property
    def population(self) -> Population:
        """The cells on the common scale, as if they had been normalised with every gene measured."""
        common = self.units.to_common(self.values, self.outside)
        return Population(self.units.rescaled(common, self.coverage), self.coordinates, self.measured)

    def molecules(self) -> np.ndarray:
        """The number of molecules behind each stored value."""
        molecules = np.repeat(self.molecule_sizes[0], np.diff(self.values.indptr))
        np.divide(self.units.linear(self.values).data, molecules, out=molecules)
        return np.rint(molecules, out=molecules).clip(1, out=molecules).astype(np.int64)

    def thinned(self, kept: float, factor: float, seed: int) -> Sample:
        """The cells, had each molecule been read with the chance `kept` and counted `factor` times."""
        if kept == factor == 1:
            return self
        if (kept, factor) not in self._thinned:
            molecules, linear = self.molecules(), self.units.linear(self.values)
            survivors = np.random.default_rng([seed, linear.nnz]).binomial(molecules, kept)
            # In corrected counts, a molecule is worth a little more or less from one value to the next.
            worth = linear.data / molecules
            worth *= factor
            worth *= survivors
            thinned = with_values(linear, worth.astype(np.float32)).copy()
            thinned.eliminate_zeros()
            values = self.units.from_linear(thinned)
            self._thinned[kept, factor] = replace(self, values=values, outside=kept * self.outside)
        return self._thinned[kept, factor]

    def as_given(self) -> Sample:
        """Without the allowance for genes that were not measured."""
        return self if self.coverage == 1 else replace(self, coverage=1.0)

    def holding(self, cells: Population, sources: np.ndarray, rng: np.random.Generator) -> Sample:
        """Other `cells` from the common scale, in these units and at the depth of the cells `sources`."""
        common = self.units.rescaled(cells.values, 1 / self.coverage)
        values, outside = self.units.from_common(common, self.totals[sources], self.outside[sources], rng)
        return replace(self, values=values, outside=outside, coordinates=None)
