"""Products of sparse rows with a dense matrix.

Histograms are mostly zeros. Skipping these beats a dense product up to about half non-zero, provided
that the dense matrix is read from the processor's cache. So it is cut into narrow panels of columns.
"""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._compiled import VECTORISE, compiled
from ._lanes import loader, store, zeros_like

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

#: Bytes. A vector register that straddles two cache lines takes twice as long to load.
CACHE_LINE = 64
#: The columns of a panel.
WIDTH = 64
load = loader(WIDTH)


def sparse_rows(matrix: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    """`matrix` by its non-zeros. A dense one is converted several times quicker than SciPy does it."""
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    matrix = np.asarray(matrix)
    n_rows, n_columns = matrix.shape
    positions = np.flatnonzero(matrix != 0)
    starts = np.searchsorted(positions, n_columns * np.arange(n_rows + 1))
    index = sparse.get_index_dtype(maxval=matrix.size)
    columns = positions.astype(index) % n_columns
    return sparse.csr_array((np.take(matrix, positions), columns, starts.astype(index)), matrix.shape)


def index_arrays(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """`indptr` and `indices` in the types that Numba compiles for. Unsigned ones need no check for a sign."""
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False).view(np.uint32)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def as_panels(matrix: np.ndarray, width: int = WIDTH) -> np.ndarray:
    """The columns of `matrix` in contiguous panels, of which the last is padded with zeros."""
    starts = range(0, matrix.shape[1], width)
    panels = aligned_zeros((len(starts), len(matrix), width), matrix.dtype)
    for panel, start in zip(panels, starts, strict=True):
        columns = matrix[:, start : start + width]
        panel[:, : columns.shape[1]] = columns
    return panels


def sparse_product(
    rows: sparse.csr_array, panels: np.ndarray, n_columns: int, n_rows: int | None = None
) -> np.ndarray:
    """`rows[:n_rows]` @ the matrix of `n_columns` that is held in `panels`, in that matrix's precision."""
    product = np.empty((n_rows or rows.shape[0], n_columns), panels.dtype)
    weights = rows.data.astype(panels.dtype, copy=False)
    multiply_rows(np.arange(len(product)), *index_arrays(rows), weights, panels, product)
    return product


@compiled(fastmath=VECTORISE)
def multiply_rows(
    chosen: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    panels: np.ndarray,
    product: np.ndarray,
) -> None:
    """Fill the `chosen` rows of `product`."""
    buffer = np.empty((1, WIDTH), panels.dtype)
    for number in range(len(panels)):
        panel = panels[number]
        for row in chosen:
            total = zeros_like(load(buffer, 0))
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total += weights[entry] * load(panel, indices[entry])
            store(buffer, 0, total)
            target = product[row, number * WIDTH : (number + 1) * WIDTH]
            for lane in range(len(target)):
                target[lane] = buffer[0, lane]
