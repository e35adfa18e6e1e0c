"""R, the fixed distance that is added to transport: a norm of the difference between two points."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from ..._compiled import compiled
from ..._matrices import squared_distances
from ..._workers import Workers, spans

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import DTypeLike

    Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]

Regularizer = Literal["spectral", "l1", "l2"]


def regularizer_between(
    kind: Regularizer, first: np.ndarray, second: np.ndarray, dtype: DTypeLike
) -> np.ndarray:
    """R from each row of `first` to each row of `second`: unit scores if spectral, else histograms."""
    first, second = first.astype(np.float64, copy=False), second.astype(np.float64, copy=False)
    if kind == "l1":
        rows = sparse.csr_array(first)
        values = first.sum(axis=1)[:, None] + second.sum(axis=1)
        values -= 2 * _shared_mass(rows.indptr, rows.indices, rows.data, np.ascontiguousarray(second.T))
    else:
        values = squared_distances(first, second)
    values = values.astype(dtype, copy=False)  # only the subtraction needs double precision
    values[values < 1e-13] = 0  # rounding, between equal rows
    return values if kind == "l1" else np.sqrt(values, out=values)


def regularizer_matrix(kind: Regularizer, points: np.ndarray, workers: Workers) -> np.ndarray:
    """R between all rows, exactly symmetric."""
    return add_regularizer(np.zeros((len(points), len(points))), kind, points, np.add, workers)


def add_regularizer(
    values: np.ndarray, kind: Regularizer, points: np.ndarray, combine: Combine, workers: Workers
) -> np.ndarray:
    """Replace the symmetric `values` with `combine(values, R)`, in place and so on local threads."""
    blocks = spans(len(points), 128)
    list(Workers(workers.n_jobs).map(_add_strip, blocks, values, kind, points, combine))
    return values


def regularizer_paired(kind: Regularizer, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """R between corresponding points, along the last axis."""
    return np.linalg.norm(first - second, ord=1 if kind == "l1" else 2, axis=-1)


def _add_strip(
    rows: slice, values: np.ndarray, kind: Regularizer, points: np.ndarray, combine: Combine
) -> None:
    """`rows` against every point up to the last of them, and the mirror image. No two strips overlap."""
    fixed = regularizer_between(kind, points[rows], points[: rows.stop], values.dtype)
    fixed[:, rows] = np.minimum(fixed[:, rows], fixed[:, rows].T)
    strip = combine(values[rows, : rows.stop].copy(), fixed)
    values[rows, : rows.stop] = strip
    values[: rows.start, rows] = strip[:, : rows.start].T


@compiled()
def _shared_mass(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Σ_k min(a_ik, b_jk), for sparse rows a and the dense columns b, on a's support alone."""
    shared = np.zeros((len(indptr) - 1, columns.shape[1]))
    for i in range(len(shared)):
        for position in range(indptr[i], indptr[i + 1]):
            mass, others, total = data[position], columns[indices[position]], shared[i]
            for j in range(len(others)):
                total[j] += min(mass, others[j])
    return shared
