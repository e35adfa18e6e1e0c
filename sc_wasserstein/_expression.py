"""A cells-by-genes matrix of any storage, checked once and read in blocks of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ._limits import sample
from ._matrices import in_memory, row_range
from ._report import progress
from ._units import StatedUnits, Units, decide_units
from ._units.panels import MOST_MARKERS, is_background, panel_units, protein_units
from ._units.record import reduce_rows, row_totals
from ._workers import spans

if TYPE_CHECKING:
    from collections.abc import Iterator

BLOCK_ENTRIES = 2**23
#: The cells from which units and depth are read.
CELLS_FOR_UNITS = 20_000
#: Up to this share of the rows may be shallow without being taken for empty droplets.
FEW_SHALLOW = 0.02
#: Rounding leaves errors up to this share of a row's largest value, or of 10 if that is less.
ROUNDING = 2e-6


@dataclass(frozen=True)
class Expression:
    """Chosen rows of a matrix, with what one pass over them found.

    Rows are numbered from zero within the choice. No other row affects any field.
    """

    source: Any
    source_rows: np.ndarray
    #: Per column, whether it takes part. The others, such as antibodies among genes, are read as zero.
    is_gene: np.ndarray
    #: Per row: the sum of its values, how many are not zero, and whether any is negative or not finite.
    totals: np.ndarray
    n_detected: np.ndarray
    negative: np.ndarray
    not_finite: np.ndarray
    #: Whether all values are whole numbers, and whether most rows have a one.
    is_integer: bool
    has_ones: bool
    #: What the user, or an earlier result, says that the units are; and the base that scanpy recorded.
    stated: StatedUnits | Units | None
    recorded_base: float | None
    #: Per row, the counts of genes that were dropped. Blocks then end in one more column, with these.
    dropped: np.ndarray | None = None

    @classmethod
    def scan(
        cls,
        source: Any,
        rows: np.ndarray | None = None,
        *,
        is_gene: np.ndarray | None = None,
        stated: StatedUnits | Units | None = None,
        recorded_base: float | None = None,
    ) -> Expression:
        """Pass once over `rows` (ascending positions) of a dense, sparse, on-disk or Dask matrix."""
        source = sparse.csr_array(source) if sparse.issparse(source) else source
        rows = np.arange(source.shape[0]) if rows is None else rows
        is_gene = np.ones(source.shape[1], dtype=bool) if is_gene is None else is_gene
        totals = np.zeros(len(rows))
        n_detected = np.zeros(len(rows), dtype=np.int64)
        negative, not_finite = np.zeros((2, len(rows)), dtype=bool)
        is_integer, n_with_ones = True, 0
        for span in progress(_row_spans(source, len(rows)), "Checking"):
            block = _read(source, rows[span], is_gene)
            with np.errstate(invalid="ignore"):  # infinities of both signs
                totals[span] = row_totals(block)
            n_detected[span] = np.diff(block.indptr)
            lowest = reduce_rows(np.minimum, block)
            negative[span] = lowest < 0
            not_finite[span] = ~np.isfinite(totals[span])
            is_integer = is_integer and np.array_equal(block.data, np.rint(block.data))
            n_with_ones += int((lowest == 1).sum())
        return cls(
            source,
            rows,
            is_gene,
            totals,
            n_detected,
            negative,
            not_finite,
            is_integer,
            bool(n_with_ones > np.count_nonzero(n_detected) / 2),
            stated,
            recorded_base,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source_rows), self.source.shape[1]

    @property
    def is_signed(self) -> bool:
        return bool(self.negative.any())

    @cached_property
    def is_cell(self) -> np.ndarray:
        """Per row, whether it is more than an empty droplet.

        A droplet has under a tenth of a typical cell's genes, and under 100. A few such rows are only the
        shallowest cells, and stay. Rows of zeros are always empty, but in signed data.
        """
        if self.is_signed:
            return np.ones(self.shape[0], dtype=bool)
        # Droplets may outnumber cells a hundredfold, so rows count by the square of their genes.
        ordered = np.sort(self.n_detected)
        weights = np.cumsum(np.square(ordered, dtype=np.float64))
        typical = ordered[np.searchsorted(weights, weights[-1] / 2)]
        is_filled = self.n_detected > 0
        is_shallow = is_filled & (self.n_detected < min(typical // 10 - 2, 100))
        return is_filled & ~is_shallow if is_shallow.mean() > FEW_SHALLOW else is_filled

    @cached_property
    def units(self) -> Units:
        """What the values are."""
        if isinstance(self.stated, Units):
            return self.stated
        cells = self._examined()
        if self.is_integer and self.has_ones and not self.is_signed and self.stated is None:
            # Raw counts, of which the scan has already found all there is to know.
            return Units("counts", totals_are_depth=True, is_discrete=True).at_depth_of(self.totals[cells])
        return decide_units(
            self.take(cells),
            self.stated,
            is_signed=self.is_signed,
            is_integer=self.is_integer,
            has_other_features=not self.is_gene.all(),
            recorded_base=self.recorded_base,
        )

    @property
    def looks_scaled(self) -> bool:
        """Whether there are negative values that neither a panel's background nor the user explains."""
        if not self.is_signed or self.shape[1] > MOST_MARKERS:
            return self.is_signed
        return self.stated != "measurements" and not is_background(self.take(self._examined()))

    def for_distances(self, *, is_protein: bool = False) -> Expression:
        """With the units of a panel, if the features in use are known to be proteins or look like them."""
        units, is_stated = self.units, self.stated is not None
        if self.shape[1] <= MOST_MARKERS and self.n_detected.any():
            units = panel_units(self.take(self._examined()), units, is_stated=is_stated)
        return replace(self, stated=protein_units(units) if is_protein and not is_stated else units)

    def _examined(self) -> np.ndarray:
        cells = np.flatnonzero(self.is_cell & (self.n_detected > 0))
        return cells[sample(len(cells), CELLS_FOR_UNITS, seed=0)]

    def blocks(self, rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        """Yield `rows` (ascending; by default all) in consecutive float32 blocks, the caller's to change."""
        rows = np.arange(self.shape[0]) if rows is None else rows
        for span in _row_spans(self.source, len(rows)):
            block = _read(self.source, self.source_rows[rows[span]], self.is_gene)
            if self.dropped is not None:
                rest = sparse.csr_array(self.dropped[rows[span], None], dtype=np.float32)
                block = sparse.hstack([block, rest], format="csr")
            yield block

    def take(self, rows: np.ndarray) -> sparse.csr_array:
        """Read `rows` (ascending) into memory."""
        if len(rows) == 0:
            return sparse.csr_array((0, self.shape[1]), dtype=np.float32)
        return sparse.vstack(list(self.blocks(rows)), format="csr")


def checked_mask(mask: Any, n_columns: int, name: str) -> np.ndarray:
    """`mask` as booleans, if it has one, or a 0 or 1, for each column."""
    flags = np.array(list(mask))
    if flags.shape != (n_columns,) or flags.dtype.kind not in "biuf" or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"{name} must hold True or False for each of the {n_columns:,} genes, not {flags.size:,} values "
            f"of type {flags.dtype}. For a list of names, pass adata.var_names.isin(names)."
        )
    return flags.astype(bool)


def _row_spans(source: Any, n_rows: int) -> list[slice]:
    # Cut by shape alone, so that sums round alike however the matrix is stored.
    return spans(n_rows, max(BLOCK_ENTRIES // max(source.shape[1], 1), 1024))


def _read(source: Any, rows: np.ndarray, is_gene: np.ndarray) -> sparse.csr_array:
    is_run = rows[-1] - rows[0] == len(rows) - 1
    block = in_memory(row_range(source, slice(int(rows[0]), int(rows[-1]) + 1)) if is_run else source[rows])
    with np.errstate(over="ignore"):  # what float32 cannot hold is reported as not finite
        block = sparse.csr_array(block.astype(np.float32))
    block.sum_duplicates()
    if not is_gene.all():
        block.data[~is_gene[block.indices]] = 0
    _drop_zeros(block)
    return block


def _drop_zeros(block: sparse.csr_array) -> None:
    """Remove stored zeros in place, and the values that only rounding tells from zero."""
    if block.data.min(initial=np.inf) > 10 * ROUNDING:
        return
    sizes = abs(block.data)
    if (sizes < 10 * ROUNDING).any():
        largest = abs(block).max(axis=1).toarray().clip(max=10)
        block.data[sizes < ROUNDING * np.repeat(largest, np.diff(block.indptr))] = 0
        block.eliminate_zeros()
