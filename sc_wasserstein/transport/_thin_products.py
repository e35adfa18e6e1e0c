"""Products of a sparse matrix with a few dense columns, about three times as quick as SciPy's.

The columns are taken `WIDTH` at a time, so that a cell's row of the product stays in registers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._compiled import compiled, require_compiler
from .._workers import spans
from ._lanes import loader, store
from ._products import aligned_zeros

if TYPE_CHECKING:
    from collections.abc import Callable

    from scipy import sparse

#: As many as a step of the Lanczos method has.
WIDTH = 32
load = loader(WIDTH)


def times(values: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """`values` @ `dense`, in single precision."""
    return _by_blocks(_gather, values, dense, values.shape[0])


def transposed_times(values: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """`values`ᵀ @ `dense`, in single precision."""
    return _by_blocks(_scatter, values, dense, values.shape[1])


def _by_blocks(
    kernel: Callable[..., None], values: sparse.csr_array, dense: np.ndarray, n_rows: int
) -> np.ndarray:
    require_compiler()
    product = np.empty((n_rows, dense.shape[1]), np.float32)
    for columns in spans(dense.shape[1], WIDTH):
        factor, sums = (aligned_zeros((length, WIDTH), np.float32) for length in (len(dense), n_rows))
        width = columns.stop - columns.start
        factor[:, :width] = dense[:, columns]
        kernel(values.indptr, values.indices, values.data.astype(np.float32, copy=False), factor, sums)
        product[:, columns] = sums[:, :width]
    return product


@compiled()
def _gather(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, factor: np.ndarray, sums: np.ndarray
) -> None:
    for cell in range(len(sums)):
        total = load(sums, cell)
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            total += data[entry] * load(factor, indices[entry])
        store(sums, cell, total)


@compiled()
def _scatter(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, factor: np.ndarray, sums: np.ndarray
) -> None:
    for cell in range(len(factor)):
        own = load(factor, cell)
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            store(sums, indices[entry], load(sums, indices[entry]) + data[entry] * own)
