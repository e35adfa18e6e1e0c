"""The scale on which cells are compared, for the fitted cells and for new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._matrices import only_columns
from ..._power_sums import power_sums
from ..._report import warn
from ..._units import Units
from ..._units.detection import LARGEST_LOGARITHM
from ..._units.panels import MOST_MARKERS
from ..._units.record import row_totals, with_values

if TYPE_CHECKING:
    from scipy import sparse

    from ..._expression import Expression

Transform = Literal["auto", "log1p"] | None
#: In molecules. With scanpy's 1, a single molecule weighs less in a shallow cell than in a deep one,
#: and depth becomes an axis. A larger value keeps low counts in proportion.
PSEUDOCOUNT = 3.0
#: Features are wholly a panel up to the first number of them, and not at all from the second.
SEQUENCED_PANEL, MEASURED_PANEL = (25, 50), (300, MOST_MARKERS)


def cells_in(expression: Expression, *, is_scaled: bool) -> np.ndarray:
    """Which rows take part. Rows that are used as given need not be cells, so only zeros are empty there."""
    return expression.is_cell if is_scaled else expression.n_detected > 0


@dataclass(frozen=True)
class Scaling:
    """How values in `units` are brought to the scale of a fit."""

    units: Units
    #: In molecules. With `None`, values are used as given.
    pseudocount: float | None
    #: Each gene's share of all molecules, which says how much depth is lost with it.
    shares: np.ndarray

    @classmethod
    def fit(cls, cells: sparse.csr_array, units: Units, transform: Transform) -> Scaling:
        """The scale that `transform` asks for, on these `cells`."""
        pseudocount = {"auto": PSEUDOCOUNT, "log1p": 1 / units.molecule, None: None}[transform]
        _, totals, _ = power_sums(with_values(cells, abs(units.linear(cells).data)))
        return cls(units, pseudocount, totals / totals.sum())

    def cells_in(self, expression: Expression) -> np.ndarray:
        """Which rows take part."""
        return cells_in(expression, is_scaled=self.pseudocount is not None)

    def panel_share(self, n_features: int) -> float:
        """How far so many features are a panel, whose markers are neither standardised nor denoised.

        Each feature should weigh by its noise. That is most of the variance of a gene, of which few molecules
        are counted, but alike for all markers on a logarithmic scale. And few features cannot average it out.
        """
        is_sequenced = self.units.totals_are_depth or self.units.kind == "logarithms"
        return float(np.interp(n_features, SEQUENCED_PANEL if is_sequenced else MEASURED_PANEL, (1, 0)))

    def __call__(self, block: sparse.csr_array) -> sparse.csr_array:
        return block if self.pseudocount is None else self.units.log_normalise(block, self.pseudocount)

    def within(self, scaled: sparse.csr_array, is_present: np.ndarray) -> sparse.csr_array:
        """Scaled cells of the fit, had they measured only some of the genes."""
        if is_present.all():
            return scaled
        scaled = only_columns(scaled, is_present)
        if self.pseudocount is None or not self.units.totals_are_depth:
            return scaled
        units = Units("counts", depth=self._depth_in(is_present), totals_are_depth=True)
        return units.log_normalise(with_values(scaled, np.expm1(scaled.data)), self.pseudocount)

    def _depth_in(self, is_present: np.ndarray) -> float:
        return self.units.depth * float(self.shares[is_present].sum())

    def adapted(self, units: Units, cells: sparse.csr_array, is_present: np.ndarray) -> Scaling:
        """The way to this scale for new `cells` in other `units`, which measured only some of the genes."""
        if self.pseudocount is None or self.units.kind == "measurements":
            return self
        is_linear = units.kind in ("counts", "intensities") or cells.max() > LARGEST_LOGARITHM
        if self.units.kind == "intensities" and not self.units.totals_are_depth and is_linear:
            return self
        if units.kind == "measurements":
            raise ValueError(
                f"These are measurements, but the reference held {self.units}. Pass other units."
            )
        depth = self._depth_in(is_present)
        if self.units.totals_are_depth:
            return replace(self, units=replace(units, depth=depth, totals_are_depth=True))
        if units.kind != self.units.kind:
            raise ValueError(
                f"These are {units}, but the reference held {self.units} whose depth is unknown. "
                "Transform them as the reference was."
            )
        molecule = self.units.molecule
        ratio = float(np.median(row_totals(units.linear(cells)))) / (depth * molecule)
        if ratio > 0 and not 0.5 < ratio < 2:
            warn(f"The new cells look normalised to {ratio:.2g} times the reference's sum, and are rescaled.")
            molecule *= ratio
        return replace(self, units=replace(units, molecule=molecule, totals_are_depth=False))
