"""A cells-by-genes matrix of any storage, checked once and read in blocks of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ._workers import progress, spans

if TYPE_CHECKING:
    from collections.abc import Iterator

BLOCK_ENTRIES = 2**23
# No logarithm of expression is this large, so such values are counts or rescaled counts.
LARGEST_LOGARITHM = 50


@dataclass(frozen=True)
class Expression:
    """Chosen rows of a matrix, with what one pass over them found.

    Rows are numbered from zero within the choice. No other row affects any field.
    """

    source: Any
    source_rows: np.ndarray
    #: Per row, the sum of its values, and whether any is negative or not finite.
    totals: np.ndarray
    negative: np.ndarray
    not_finite: np.ndarray
    #: Per column, the number of rows in which it is not zero.
    detected: np.ndarray
    is_integer: bool
    largest: float

    @classmethod
    def scan(cls, source: Any, rows: np.ndarray | None = None) -> Expression:
        """Pass once over `rows` (ascending positions) of a dense, sparse, on-disk or Dask matrix."""
        if sparse.issparse(source):
            source = sparse.csr_array(source)
        rows = np.arange(source.shape[0]) if rows is None else rows
        totals = np.zeros(len(rows))
        negative, not_finite = np.zeros((2, len(rows)), dtype=bool)
        detected = np.zeros(source.shape[1], dtype=np.int64)
        is_integer, largest = True, 0.0
        for span in progress(_row_spans(source, len(rows)), "Checking"):
            block = _read(source, rows[span])
            for flags, bad in ((negative, block.data < 0), (not_finite, ~np.isfinite(block.data))):
                flags[span][np.searchsorted(block.indptr, np.flatnonzero(bad), side="right") - 1] = True
            totals[span] = block @ np.ones(block.shape[1])
            detected += np.bincount(block.indices, minlength=len(detected))
            is_integer = is_integer and np.array_equal(block.data, np.rint(block.data))
            largest = max(largest, float(block.data.max(initial=0)))
        return cls(source, rows, totals, negative, not_finite, detected, is_integer, largest)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source_rows), self.source.shape[1]

    @property
    def is_signed(self) -> bool:
        return bool(self.negative.any())

    @property
    def is_counts(self) -> bool:
        """Whether values grow in proportion to molecules, as counts and CPM do and logarithms do not."""
        totals = self.totals[self.totals > 0]
        has_target_sum = len(totals) > 1 and np.ptp(totals) < 1e-4 * totals.max()
        return not self.is_signed and bool(
            self.is_integer or self.largest > LARGEST_LOGARITHM or has_target_sum
        )

    def blocks(self, rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        """Yield `rows` (ascending; by default all) in consecutive float32 blocks, the caller's to change."""
        wanted = self.source_rows if rows is None else self.source_rows[rows]
        for span in _row_spans(self.source, len(wanted)):
            yield _read(self.source, wanted[span])

    def take(self, rows: np.ndarray) -> sparse.csr_array:
        """Read `rows` (ascending) into memory."""
        return sparse.vstack(list(self.blocks(rows)), format="csr")


def log_normalise(block: sparse.csr_array, depth: float) -> sparse.csr_array:
    """Scale each row of counts to sum to `depth` and take log(1 + x), as scanpy does."""
    totals = block @ np.ones(block.shape[1])
    factors = np.divide(depth, totals, out=np.zeros_like(totals), where=totals > 0).astype(np.float32)
    data = np.log1p(block.data * np.repeat(factors, np.diff(block.indptr)))
    return sparse.csr_array((data, block.indices, block.indptr), shape=block.shape)


def checked_mask(mask: Any, n_columns: int, name: str) -> np.ndarray:
    """`mask` as an array, if it has one boolean for each column."""
    flags = np.array(list(mask))
    if flags.dtype != bool or flags.shape != (n_columns,):
        raise ValueError(
            f"{name} must hold True or False for each of the {n_columns:,} genes, not {flags.size:,} values "
            f"of type {flags.dtype}. For a list of names, pass adata.var_names.isin(names)."
        )
    return flags


def _row_spans(source: Any, n_rows: int) -> list[slice]:
    # Cut by shape alone, so that sums round alike however the matrix is stored.
    return spans(n_rows, max(BLOCK_ENTRIES // max(source.shape[1], 1), 1024))


def _read(source: Any, rows: np.ndarray) -> sparse.csr_array:
    is_run = rows[-1] - rows[0] == len(rows) - 1
    block = source[int(rows[0]) : int(rows[-1]) + 1] if is_run else source[rows]
    if hasattr(block, "compute"):
        block = block.compute()
    with np.errstate(over="ignore"):  # what float32 cannot hold is reported as not finite
        block = sparse.csr_array(block.astype(np.float32))
    block.sum_duplicates()
    block.eliminate_zeros()
    return block
