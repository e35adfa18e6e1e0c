"""The package's one principal component analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, sparse

from ._matrices import row_range
from ._workers import Workers, spans

if TYPE_CHECKING:
    from collections.abc import Callable

#: The Lanczos method explores this many directions at a step, for this many steps.
BLOCK, N_STEPS = 32, 12
#: A product with the matrix is cut into this many tasks, whatever the number of threads.
N_PARTS = 4


def leading_components(
    matrix: np.ndarray | sparse.csr_array,
    rank: int,
    *,
    offset: tuple[np.ndarray, np.ndarray] | None = None,
    n_jobs: int | None = 1,
    is_rough: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `rank` singular values of `matrix`, largest first, and their axes as columns.

    The outer product of the two vectors in `offset` is subtracted from the matrix, which centres a
    sparse one without filling it in. Small matrices are decomposed exactly. In large ones the components
    that stand out from the rest converge, and the start is fixed, so that no seed is needed.
    If `is_rough`, only the strongest do, in about a third of the time.
    """
    per_row, per_column = offset or (np.zeros(matrix.shape[0]), np.zeros(matrix.shape[1]))
    if min(matrix.shape) <= BLOCK * (N_STEPS + 1):
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return _exact_components(dense - np.outer(per_row, per_column), rank)

    parts = [
        _Part(row_range(matrix, rows).astype(np.float32, copy=False), per_row[rows].astype(np.float32))
        for rows in row_parts(matrix)
    ]
    per_column, threads = per_column.astype(np.float32), Workers(n_jobs)
    # The start follows the columns' own order by size, so that shuffling them changes nothing.
    order = np.argsort(sum(threads.map(_column_sizes, parts)), kind="stable")
    start = np.empty((matrix.shape[1], BLOCK), np.float32)
    start[order] = np.random.default_rng(0).standard_normal(start.shape, np.float32)

    def gram_times(block: np.ndarray) -> np.ndarray:
        return np.sum(list(threads.map(_gram_times, parts, per_column, block)), axis=0)

    squares, axes = _lanczos(gram_times, start, rank, rank // BLOCK + 2 if is_rough else N_STEPS)
    return np.sqrt(squares), axes


def row_parts(matrix: np.ndarray | sparse.csr_array) -> list[slice]:
    """The rows of each task in a product with `matrix`."""
    return spans(matrix.shape[0], -(-matrix.shape[0] // N_PARTS))


def leading_eigenpairs(gram: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `rank` eigenvalues of a symmetric matrix that are positive beyond rounding, and their vectors."""
    values, vectors = linalg.eigh(gram, driver="evd", check_finite=False)
    values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    is_positive = values > 1e-7 * values[:1]
    return values[is_positive], _signed(vectors[:, is_positive])


def _exact_components(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    is_wide = matrix.shape[0] < matrix.shape[1]
    squares, vectors = leading_eigenpairs(matrix @ matrix.T if is_wide else matrix.T @ matrix, rank)
    singular = np.sqrt(squares)
    return singular, _signed(matrix.T @ vectors / singular) if is_wide else vectors


@dataclass(frozen=True)
class _Part:
    """Some rows of the matrix, and their share of the offset."""

    rows: np.ndarray | sparse.csr_array
    per_row: np.ndarray


def _column_sizes(part: _Part) -> np.ndarray:
    return np.ones(part.rows.shape[0]) @ abs(part.rows)


def _gram_times(part: _Part, per_column: np.ndarray, block: np.ndarray) -> np.ndarray:
    """AᵀA @ block, where A is the part's rows less their offset."""
    scores = part.rows @ block - np.outer(part.per_row, per_column @ block)
    return part.rows.T @ scores - np.outer(per_column, part.per_row @ scores)


def _lanczos(
    gram_times: Callable[[np.ndarray], np.ndarray], start: np.ndarray, rank: int, n_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of G, within the span of G·start, G²·start and so on."""
    basis, images = np.empty((2, BLOCK * n_steps, len(start)), np.float32)
    block = gram_times(start)
    for step in spans(len(basis), BLOCK):
        directions = _orthonormal(block, basis[: step.start])
        basis[step] = directions.T
        block = gram_times(directions)
        images[step] = block.T
    values, vectors = leading_eigenpairs(basis @ images.T, rank)
    return values, _signed(basis.T @ vectors)


def _orthonormal(block: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Orthonormal columns for what `block` adds to the `known` rows."""
    # Where little is added, rounding leaves much of the known directions, so repeat until none is left.
    for turn in range(6):
        overlaps = known @ block
        block = linalg.qr(block - known.T @ overlaps, mode="economic", check_finite=False)[0]
        if turn > 0 and np.linalg.norm(overlaps) < 0.1:
            break
    return np.ascontiguousarray(block)


def _signed(vectors: np.ndarray) -> np.ndarray:
    """Each column with its largest entry positive."""
    largest = np.take_along_axis(vectors, abs(vectors).argmax(axis=0)[None], axis=0)
    return vectors * np.sign(largest)
