"""The rows of a matrix: their lengths and distances, taking them out and putting them back."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse


def in_memory(matrix: Any) -> Any:
    """A Dask array computed, and any other as it is."""
    return matrix.compute() if hasattr(matrix, "compute") else matrix


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length one, or left at zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def directions_of(profiles: np.ndarray) -> np.ndarray:
    """`unit`, in single precision."""
    return unit(profiles.astype(np.float64)).astype(np.float32)


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Points by others, in their own precision. scikit-learn's would go through double, and check them."""
    distances = points @ (-2 * others.T)
    distances += np.vecdot(others, others)
    distances += np.vecdot(points, points)[:, None]
    return np.maximum(distances, 0, out=distances)


def row_range(matrix: Any, rows: slice) -> Any:
    """`matrix[rows]`, which may share its values. For a CSR array it is several times quicker."""
    if not isinstance(matrix, sparse.csr_array):
        return matrix[rows]
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    arrays = matrix.data[entries], matrix.indices[entries], starts - starts[0]
    return sparse.csr_array(arrays, shape=(len(starts) - 1, matrix.shape[1]))


def square_block(matrix: Any, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """These rows, and the same or other columns, of a dense or sparse matrix, as a dense array."""
    columns = rows if columns is None else columns
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)[rows][:, columns].toarray()
    return np.asarray(matrix)[np.ix_(rows, columns)]


def only_columns(values: sparse.csr_array, is_kept: np.ndarray) -> sparse.csr_array:
    """A matrix of the same shape, in which the other columns are empty."""
    kept = sparse.csr_array(values * is_kept)
    kept.eliminate_zeros()
    return kept


def spread(rows: Any, positions: np.ndarray, length: int, fill: float = 0) -> Any:
    """`rows` at these ascending positions among `length`. Sparse rows are padded with empty ones."""
    if len(positions) == length:
        return rows
    if sparse.issparse(rows):
        sizes = spread(np.diff(rows.indptr), positions + 1, length + 1)
        return sparse.csr_array(
            (rows.data, rows.indices, sizes.cumsum(dtype=sizes.dtype)), (length, rows.shape[1])
        )
    padded = np.full((length, *rows.shape[1:]), fill, dtype=rows.dtype)
    padded[positions] = rows
    return padded


def spread_square(block: Any, positions: np.ndarray, length: int) -> Any:
    """The inverse of `square_block`, with NaN or no entries elsewhere."""
    if len(positions) == length:
        return block
    if sparse.issparse(block):
        wide = sparse.csr_array(
            (block.data, positions[block.indices], block.indptr), (len(positions), length)
        )
        return spread(wide, positions, length)
    padded = np.full((length, length), np.nan, dtype=block.dtype)
    padded[np.ix_(positions, positions)] = block
    return padded


def sparse_block(block: np.ndarray, positions: np.ndarray, length: int) -> sparse.csr_array:
    """A dense `block` at these rows and columns of a sparse matrix, with its zeros stored."""
    n = len(positions)
    index = np.int32 if n**2 < 2**31 else np.int64
    indices, starts = np.tile(positions.astype(index), n), np.arange(n + 1, dtype=index) * n
    return spread(sparse.csr_array((block.ravel(), indices, starts), (n, length)), positions, length)
