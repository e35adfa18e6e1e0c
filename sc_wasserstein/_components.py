"""The package's one principal component analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from ._workers import spans

if TYPE_CHECKING:
    from collections.abc import Callable

#: The Lanczos method explores this many directions at a step, for this many steps.
BLOCK, N_STEPS = 32, 12


def leading_components(
    matrix: np.ndarray, rank: int, n_steps: int = N_STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `rank` singular values of `matrix`, largest first, and their axes as columns."""
    if is_small(matrix.shape):
        return _exact_components(matrix.astype(np.float64, copy=False), rank)
    single = matrix.astype(np.float32, copy=False)
    sizes = abs(matrix).sum(axis=0, dtype=np.float64)
    return lanczos_components(lambda block: single.T @ (single @ block), sizes, rank, n_steps)


def is_small(shape: tuple[int, ...]) -> bool:
    """Whether the Lanczos method would explore all of such a matrix, so that it is decomposed exactly."""
    return min(shape) <= BLOCK * (N_STEPS + 1)


def lanczos_components(
    gram_times: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray, rank: int, n_steps: int = N_STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """`leading_components` of a large matrix A, given its product AᵀA @ block and its columns' `sizes`.

    The components that stand out from the rest converge. With fewer steps, only the strongest do.
    The start follows the sizes, so neither a seed nor the columns' order matters.
    """
    start = np.empty((len(sizes), BLOCK), np.float32)
    start[np.argsort(sizes, kind="stable")] = np.random.default_rng(0).standard_normal(
        start.shape, np.float32
    )
    squares, axes = _lanczos(gram_times, start, rank, n_steps)
    return np.sqrt(squares), axes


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
    # By Lanczos's recurrence, only rounding puts any but the last two blocks into this one.
    recent = known[-2 * BLOCK :]
    block = block - recent.T @ (recent @ block)
    # Where little is added, rounding leaves much of the known directions, so repeat until none is left.
    for _ in range(5):
        block = linalg.qr(block, mode="economic", check_finite=False)[0]
        overlaps = known @ block
        block -= known.T @ overlaps
        if np.linalg.norm(overlaps) < 1e-3:  # too little to bend the columns
            break
    return np.ascontiguousarray(block)


def _signed(vectors: np.ndarray) -> np.ndarray:
    """Each column with its largest entry positive."""
    largest = np.take_along_axis(vectors, abs(vectors).argmax(axis=0)[None], axis=0)
    return vectors * np.sign(largest)
