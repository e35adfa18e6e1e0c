"""Transport between all pairs of histograms, or between chosen pairs."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import issymmetric

from .._workers import Workers
from ._solver import Method, Solver, non_negative


def pairwise(
    histograms: np.ndarray | sparse.csr_array,
    cost: np.ndarray,
    *,
    method: Method,
    epsilon: float | None = None,
    tol: float = 1e-6,
    workers: Workers = Workers(),
) -> np.ndarray:
    """Transport between every two rows of `histograms`.

    Parameters
    ----------
    histograms
        Of shape (n, m), dense or sparse, with rows that sum to one.
    cost
        Of shape (m, m): symmetric, non-negative, and zero on the diagonal. It need not be a metric.
    method
        `"exact"`
            min ⟨P, cost⟩ over the plans P from a to b.
        `"sinkhorn"`
            The divergence W(a, b) − ½W(a, a) − ½W(b, b), where W adds ε KL(P ‖ a ⊗ b) to that objective.
        `"bound"`
            Its lower bound −ε log(u_aᵀ K u_b), where K = exp(−cost / ε) and u_a ⊙ K u_a = a.
    epsilon
        The entropic methods' ε, in the units of `cost`.
    tol
        Their relative accuracy. From 1e-4 up, the result is in single precision where that suffices,
        and Sinkhorn divergences may use a kernel of low rank. Up to about 2% of them then miss `tol`,
        and single ones by up to about ten times.
    workers
        Where the pairs are solved.

    Returns
    -------
    ndarray
        A symmetric matrix of shape (n, n), exactly zero between equal rows.

    Raises
    ------
    IndefiniteKernelError
        If an entropic value is negative beyond rounding.
    """
    solver = Solver(histograms, method, workers)
    cost, epsilon = checked_cost(cost, solver.histograms.shape[1]), checked_epsilon(epsilon, method)
    return non_negative(solver(cost, epsilon, tol), epsilon, tol)


def paired(
    histograms: np.ndarray | sparse.csr_array,
    cost: np.ndarray,
    pairs: np.ndarray,
    *,
    method: Method,
    epsilon: float | None = None,
    tol: float = 1e-6,
    workers: Workers = Workers(),
) -> np.ndarray:
    """Transport between the rows of `histograms` that each row of `pairs`, of shape (k, 2), names.

    The other arguments are those of `pairwise`. Pairs that share their first row share work. The
    entropic methods hold two dense copies of the rows that are named.

    Returns
    -------
    ndarray
        The k values.
    """
    pairs = np.asarray(pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must have shape (k, 2), not {pairs.shape}.")
    cost, epsilon = checked_cost(cost, histograms.shape[1]), checked_epsilon(epsilon, method)
    if len(pairs) == 0:
        return np.empty(0)
    named, positions = np.unique(pairs, return_inverse=True)
    rows = sparse.csr_array(histograms) if sparse.issparse(histograms) else histograms
    solver = Solver(rows[named], method, workers)
    return non_negative(solver(cost, epsilon, tol, positions.reshape(pairs.shape)), epsilon, tol)


def checked_cost(cost: np.ndarray, size: int, name: str = "cost") -> np.ndarray:
    """`cost` as floats, if it is an admissible cost between `size` points."""
    cost = np.asarray(cost)
    cost = cost.astype(np.result_type(cost, np.float32), copy=False)
    if cost.shape != (size, size):
        raise ValueError(f"The {name} must have shape {(size, size)}, not {cost.shape}.")
    largest = cost.max()
    if not (cost.min() >= 0 and np.isfinite(largest)):
        raise ValueError(f"The {name} must be finite and non-negative.")
    asymmetry = 0 if issymmetric(cost) else (cost - cost.T).max()
    if max(asymmetry, cost.diagonal().max()) > 1e-5 * largest:
        raise ValueError(f"The {name} must be symmetric, and zero on its diagonal.")
    if asymmetry or cost.diagonal().any():
        cost = (cost + cost.T) / 2
        np.fill_diagonal(cost, 0)
    return cost


def checked_epsilon(epsilon: float | None, method: Method) -> float:
    """The entropy that `method` uses: none for exact transport."""
    if method == "exact":
        return 0.0
    if epsilon is None or not 0 < epsilon < np.inf:
        raise ValueError(f"method={method!r} needs a positive, finite epsilon, not {epsilon}.")
    return float(epsilon)
