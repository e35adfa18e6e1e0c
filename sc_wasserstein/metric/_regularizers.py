"""R, the fixed distance that is added to transport: a norm of the difference between two points."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numba import njit
from scipy import sparse

from .._workers import Workers, spans

Regularizer = Literal["spectral", "l1", "l2"]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length one. The spectral R is the chord between them."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-150)


def regularizer_between(
    kind: Regularizer, first: np.ndarray, second: np.ndarray, workers: Workers = Workers(1)
) -> np.ndarray:
    """R from each row of `first` to each row of `second`: unit scores if spectral, else histograms."""
    first, second = first.astype(np.float64, copy=False), second.astype(np.float64, copy=False)
    if kind == "l1":
        rows, columns = sparse.csr_array(first), np.ascontiguousarray(second.T)
        strips = workers.map(_l1_strip, [rows[span] for span in spans(len(first), 64)], columns)
        values = np.vstack(list(strips))
    else:
        values = first @ second.T
        values *= -2
        values += np.vecdot(first, first)[:, None]
        values += np.vecdot(second, second)
    values[values < 1e-13] = 0  # rounding, between equal rows
    return values if kind == "l1" else np.sqrt(values, out=values)


def regularizer_matrix(kind: Regularizer, points: np.ndarray, workers: Workers) -> np.ndarray:
    """R between all rows, exactly symmetric."""
    values = regularizer_between(kind, points, points, workers)
    return np.minimum(values, values.T)


def regularizer_paired(kind: Regularizer, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """R between corresponding points, along the last axis."""
    return np.linalg.norm(first - second, ord=1 if kind == "l1" else 2, axis=-1)


def _l1_strip(rows: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    shared = _shared_mass(rows.indptr, rows.indices, rows.data, columns)
    return rows.sum(axis=1)[:, None] + columns.sum(axis=0) - 2 * shared


@njit(nogil=True, cache=True)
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
