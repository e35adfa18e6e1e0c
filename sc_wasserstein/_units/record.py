"""The units of a matrix, the way from them to the common scale, and the way back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from .levels import lower_quartiles, lowest_levels, repeats

Kind = Literal["counts", "logarithms", "intensities", "measurements"]
#: In fewer genes than this, a change in their sum or in their zeros may be biology rather than depth.
PANEL_GENES = 100


@dataclass(frozen=True)
class Units:
    """What the numbers in a matrix are. Its methods take blocks of cells, and leave them unchanged."""

    #: - `"counts"` grow in proportion to molecules: raw, corrected, or scaled as CPM are.
    #: - `"logarithms"` are log(1 + x) of such values.
    #: - `"intensities"` are linear and dense, and a cell's total may be signal rather than depth.
    #: - `"measurements"` are anything else, negative values too. They are always used as given.
    kind: Kind
    #: The base of logarithms.
    base: float = np.e
    #: The number of molecules in the median cell, and the linear value of one of them.
    depth: float = 1.0
    molecule: float = 1.0
    #: False where the cells' totals must stay as they are, as in logarithms of a subset of the genes.
    totals_are_depth: bool = False
    #: Whether every value is a whole number of `molecule`s.
    is_discrete: bool = False

    def __str__(self) -> str:
        if self.kind != "logarithms":
            return self.kind
        return "natural logarithms" if self.base == np.e else f"logarithms to base {self.base:.3g}"

    def linear(self, block: sparse.csr_array) -> sparse.csr_array:
        """The values with any logarithm undone."""
        if self.kind != "logarithms":
            return block
        return with_values(block, np.expm1(block.data * np.float32(np.log(self.base))))

    def from_linear(self, block: sparse.csr_array) -> sparse.csr_array:
        """Undo `linear`."""
        if self.kind != "logarithms":
            return block
        return with_values(block, np.log1p(block.data) / np.float32(np.log(self.base)))

    def molecule_sizes(self, block: sparse.csr_array) -> tuple[np.ndarray, bool]:
        """The linear value of one molecule in each cell, and whether the values show it. No cell is empty.

        A size factor gives each cell its own, which is its lowest value if that repeats. Where it does not,
        as after a correction, the lower quartile stands in for it.
        """
        if self.is_discrete:
            return np.full(block.shape[0], self.molecule), True
        linear = self.linear(block)
        (lowest,) = lowest_levels(linear, 1)
        return (lowest, True) if repeats(lowest, linear) else (lower_quartiles(linear), False)

    def log_normalise(self, block: sparse.csr_array, pseudocount: float = 1) -> sparse.csr_array:
        """log(1 + molecules / pseudocount), with every cell brought to the same depth. Signs are kept."""
        if self.kind == "measurements":
            return block
        linear = self.linear(block)
        if self.totals_are_depth:
            scaled = _scaled_to(linear, self.depth / pseudocount)
            return with_values(block, np.log1p(scaled, out=scaled))
        scaled = linear.data / np.float32(self.molecule * pseudocount)
        return with_values(block, np.copysign(np.log1p(abs(scaled)), scaled))

    def to_common(self, block: sparse.csr_array, outside: np.ndarray | float = 0) -> sparse.csr_array:
        """The scale on which means are reported: counts are log-normalised, and all else is as given.

        `outside` is each cell's count in genes that the block does not hold.
        """
        if self.kind != "counts":
            return block
        if self.is_discrete and self.molecule != 1:  # so that rescaled counts round alike
            block = with_values(block, np.rint(block.data / np.float32(self.molecule)))
            outside = outside / self.molecule
        scaled = _scaled_to(block, self.depth, outside)
        return with_values(block, np.log1p(scaled, out=scaled))

    def from_common(
        self, values: sparse.csr_array, totals: np.ndarray, outside: np.ndarray, rng: np.random.Generator
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Undo `to_common`, for cells that had these `totals`, of which so much lay `outside` the genes.

        Counts come back with those totals, and discrete ones in whole molecules. Also returns what now
        lies outside, which makes up the total as far as it can by vanishing or doubling.
        """
        if self.kind != "counts":
            return values, outside
        linear, share = values.expm1(), outside / totals.clip(1e-30)
        inside = row_totals(linear)
        rest = np.clip(self.depth - inside, 0, 2 * share * self.depth)
        counts = _scaled_to(linear, totals, rest)
        if self.is_discrete:
            # Rounding up or down at random keeps the means.
            whole = np.floor(counts / self.molecule + rng.random(len(counts)))
            counts = (whole * self.molecule).astype(np.float32)
        restored = with_values(values, counts).copy()
        restored.eliminate_zeros()
        return restored, totals * rest / (inside + rest).clip(1e-30)

    def rescaled(self, common: sparse.csr_array, factor: float) -> sparse.csr_array:
        """Logarithms on the common scale, had the values behind them been `factor` times as large."""
        if factor == 1:
            return common
        scale = np.float32(np.log(self.base))
        return with_values(common, np.log1p(np.float32(factor) * np.expm1(scale * common.data)) / scale)

    def at_depth_of(self, totals: np.ndarray) -> Units:
        """The same units, but bringing counts to the median of these `totals`."""
        return replace(self, depth=float(np.median(totals)) / self.molecule or 1.0)


def with_values(block: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Other values in the same places. The two matrices share their indices."""
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)


def row_totals(block: sparse.csr_array) -> np.ndarray:
    """Each row's sum, in double precision."""
    return reduce_rows(np.add, block, np.float64)


def reduce_rows(operation: np.ufunc, block: sparse.csr_array, dtype: type = np.float32) -> np.ndarray:
    """`operation` over the stored values of each row; zero for a row with none."""
    is_filled = np.diff(block.indptr) > 0
    results = np.zeros(block.shape[0], dtype)
    results[is_filled] = operation.reduceat(block.data, block.indptr[:-1][is_filled], dtype=dtype)
    return results


def _scaled_to(
    block: sparse.csr_array, totals: np.ndarray | float, outside: np.ndarray | float = 0
) -> np.ndarray:
    """The stored values, once the rows sum to `totals` with what lies `outside` them."""
    found = row_totals(block) + outside
    factors = np.divide(totals, found, out=np.zeros_like(found), where=found > 0)
    return block.data * np.repeat(factors.astype(np.float32), np.diff(block.indptr))
