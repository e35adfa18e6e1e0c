"""The rows of a matrix: their lengths and distances; taking rows and columns out, and putting them back."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ._compiled import compiled


def in_memory(matrix: Any) -> Any:
    """A Dask array computed, and any other as it is."""
    return matrix.compute() if hasattr(matrix, "compute") else matrix


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length one, or left at zero."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


def directions_of(profiles: np.ndarray) -> np.ndarray:
    """`unit`, in single precision."""
    return unit(profiles.astype(np.float64)).astype(np.float32)


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Points by others, in their own precision. scikit-learn's would go through double, and check them."""
    own, theirs = np.vecdot(points, points), np.vecdot(others, others)
    # |x|² − 2 x·y + |y|² in one product, which spares two passes over the result.
    left = np.column_stack([points, own, np.ones_like(own)])
    right = np.column_stack([-2 * others, np.ones_like(theirs), theirs])
    distances = left @ right.T
    return np.maximum(distances, 0, out=distances)


def row_range(matrix: Any, rows: slice) -> Any:
    """`matrix[rows]`, which may share its values. For a CSR array it is several times quicker."""
    if not isinstance(matrix, sparse.csr_array):
        return matrix[rows]
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    # The constructor would copy views that are under half of their base.
    part = sparse.csr_array((len(starts) - 1, matrix.shape[1]), dtype=matrix.dtype)
    part.data, part.indices, part.indptr = matrix.data[entries], matrix.indices[entries], starts - starts[0]
    return part


def take_columns(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """`matrix[:, columns]` for distinct columns, several times quicker."""
    places = np.full(matrix.shape[1], -1, matrix.indices.dtype)
    places[columns] = np.arange(len(columns))
    data, indices, indptr = map(np.empty_like, (matrix.data, matrix.indices, matrix.indptr))
    _take_entries(matrix.data, matrix.indices, matrix.indptr, places, data, indices, indptr)
    arrays = data[: indptr[-1]], indices[: indptr[-1]], indptr
    return sparse.csr_array(arrays, shape=(matrix.shape[0], len(columns)))


@compiled(_nrt=False)
def _take_entries(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    places: np.ndarray,
    new_data: np.ndarray,
    new_indices: np.ndarray,
    new_indptr: np.ndarray,
) -> None:
    """Each entry is copied, and then overwritten if its column has no place. A branch would be slower."""
    size = new_indptr[0] = 0
    for row in range(1, len(indptr)):
        for entry in range(np.uint64(indptr[row - 1]), np.uint64(indptr[row])):
            place = places[np.uint64(indices[entry])]
            new_data[np.uint64(size)], new_indices[np.uint64(size)] = data[entry], place
            size += place >= 0
        new_indptr[row] = size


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
