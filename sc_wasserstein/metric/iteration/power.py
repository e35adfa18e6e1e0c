"""The power iteration for Wasserstein singular vectors.

With Φ(C) = transport under C + τ‖C‖R, it seeks costs C between columns and D between rows with
Φ_rows(C) = μD and Φ_columns(D) = λC, by applying the two maps in turn and rescaling.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ..._report import ConvergenceWarning, logger, progress, warn
from ..._workers import Workers
from ...transport._pairs import checked_cost
from ...transport._sequence import SequenceSolver
from .diagnostics import hilbert_distance, pairs, residual
from .half_sweep import HalfSweep, Image, Scale, size

if TYPE_CHECKING:
    from scipy import sparse

    from ...transport import Method

ROWS, COLUMNS = 0, 1
DEFAULT_TOL: dict[Method, float] = {"exact": 1e-3, "sinkhorn": 6e-3, "bound": 1e-2}


@dataclass(frozen=True)
class Side:
    """The rows, or the columns, of the data."""

    #: One histogram for each of this side's n items, over the other side's items.
    histograms: np.ndarray | sparse.csr_array
    #: R, a fixed cost of shape (n, n).
    regularizer: np.ndarray


@dataclass(frozen=True)
class History:
    """One entry for each sweep."""

    #: Both compare the last cost that the sweep computed with the one before it on the same side.
    hilbert_distance: np.ndarray
    residual: np.ndarray
    #: μ and λ.
    row_singular_value: np.ndarray
    column_singular_value: np.ndarray


@dataclass(frozen=True)
class SingularVectors:
    """A pair of costs, and how the iteration reached it."""

    #: D and C: symmetric, zero on the diagonal, and of scale one.
    row_cost: np.ndarray
    column_cost: np.ndarray
    #: μ and λ.
    row_singular_value: float
    column_singular_value: float
    #: For the rows, then the columns: τ, and the share of the mean distance that is transport.
    tau: tuple[float, float]
    transport_share: tuple[float, float]
    #: Whether both equations hold to within `tol`.
    converged: bool
    tol: float
    history: History


def power_iteration(
    rows: Side,
    columns: Side,
    *,
    method: Method,
    epsilon: float | None = None,
    tau: float | tuple[float, float] | None = None,
    transport_share: float = 0.5,
    scale: Scale = "mean",
    start: np.ndarray | None = None,
    max_iter: int = 50,
    tol: float | None = None,
    workers: Workers = Workers(),
) -> SingularVectors:
    """Solve Φ_rows(C) = μD and Φ_columns(D) = λC, where Φ(C) = transport under C + τ‖C‖R.

    Parameters
    ----------
    rows, columns
        The two families of histograms, each with its R.
    method
        How transport is measured; see `transport.pairwise`.
    epsilon
        Entropy, as a fraction of ‖C‖.
    tau
        τ, or one for the rows and one for the columns. With `None`, each sweep sets it so that
        transport makes up `transport_share` of the mean distance.
    transport_share
        In (0, 1].
    scale
        ‖C‖: the mean off the diagonal, or the maximum.
    start
        The first cost between columns. By default, their R.
    max_iter
        The most sweeps. Each one solves every pair of rows, then every pair of columns.
    tol
        The residual at which to stop. By default 1e-3 for `"exact"`, 6e-3 for `"sinkhorn"` and
        1e-2 for `"bound"`. Zero runs all `max_iter` sweeps. Transport is solved to half of `tol`, in the
        sense of `transport.pairwise`.
    workers
        Where the pairs are solved.

    Warns
    -----
    ConvergenceWarning
        If `max_iter` sweeps leave the residual above a positive `tol`.
    """
    tol = DEFAULT_TOL.get(method, 0) if tol is None else tol
    taus = tau if isinstance(tau, tuple) else (tau, tau)
    _check(rows, columns, taus, transport_share, scale, max_iter, tol)
    phi = [
        HalfSweep(
            SequenceSolver(side.histograms, method, epsilon, tol, max_iter, workers),
            checked_cost(side.regularizer, side.histograms.shape[0], "regularizer"),
            side_tau,
            transport_share,
            scale,
        )
        for side, side_tau in zip((rows, columns), taus, strict=True)
    ]
    found = _iterate(phi, _first_cost(phi[COLUMNS].regularizer, start, scale), max_iter, tol)
    if tol and not found.converged:
        warn(
            f"The costs did not converge in {max_iter} sweeps: the residual is "
            f"{found.history.residual[-1]:.2g}, and tol is {tol:g}. "
            "Raise max_iter if the residual is still falling, and tau if it is not.",
            ConvergenceWarning,
        )
    return found


def _iterate(phi: list[HalfSweep], first_cost: np.ndarray, max_iter: int, tol: float) -> SingularVectors:
    """Set D to Φ(C) and C to Φ(D) in turn, each rescaled, until one of them comes back as it was."""
    costs = {COLUMNS: first_cost}
    images: dict[int, Image] = {}
    records = []
    sweeps = range(1, max_iter + 1)
    for sweep in progress(iter(sweeps) if tol else sweeps, "Sweeps"):  # with tol, their number is unknown
        for side, other in ((ROWS, COLUMNS), (COLUMNS, ROWS)):
            images[side] = phi[side](costs[other])
            if side in costs:
                before, after = pairs(costs[side]), pairs(images[side].cost)
                gap = residual(before, after)
                converged = gap < tol and all(image.is_accurate for image in images.values())
                if converged:  # the residual is that of the cost before, so that one stays
                    break
            costs[side] = images[side].cost
        row, column = images[ROWS], images[COLUMNS]
        records.append((hilbert_distance(before, after), gap, row.singular_value, column.singular_value))
        logger.debug("Sweep %d left a residual of %.2g", sweep, gap)
        if converged:
            break
    return SingularVectors(
        row_cost=costs[ROWS],
        column_cost=costs[COLUMNS],
        row_singular_value=row.singular_value,
        column_singular_value=column.singular_value,
        tau=(row.tau, column.tau),
        transport_share=(row.transport_share, column.transport_share),
        converged=converged,
        tol=tol,
        history=History(*np.array(records).T.copy()),
    )


def restart_disagreement(
    rows: Side,
    columns: Side,
    found: SingularVectors,
    *,
    n_restarts: int,
    random_state: Any = 0,
    **settings: Any,
) -> float:
    """Run again from random costs, and return the largest residual between a restart's costs and `found`'s.

    A few times `tol` suggests that the solution is unique. `settings` are those of the
    `power_iteration` that gave `found`.
    """
    rng = np.random.default_rng(random_state)
    worst = 0.0
    for _ in range(n_restarts):
        # Few dimensions, because distances between random points in many are all alike.
        start = squareform(pdist(rng.standard_normal((len(found.column_cost), 3))))
        other = power_iteration(rows, columns, **settings | {"start": start})
        for its, ours in ((other.row_cost, found.row_cost), (other.column_cost, found.column_cost)):
            worst = max(worst, residual(pairs(its), pairs(ours)))
    return worst


def _first_cost(regularizer: np.ndarray, start: np.ndarray | None, scale: Scale) -> np.ndarray:
    cost = regularizer if start is None else checked_cost(start, len(regularizer), "starting cost")
    if not cost.any():
        raise ValueError("The starting cost is zero everywhere: the columns are all the same, or `start` is.")
    return cost / size(cost, scale)


def _check(
    rows: Side,
    columns: Side,
    taus: tuple[float | None, float | None],
    transport_share: float,
    scale: Scale,
    max_iter: int,
    tol: float,
) -> None:
    shape, other = rows.histograms.shape, columns.histograms.shape
    if shape != other[::-1] or min(shape) < 2:
        raise ValueError(
            f"Histograms must have shapes (n, m) and (m, n), both at least 2; not {shape}, {other}."
        )
    if not all(tau is None or 0 <= tau < np.inf for tau in taus):
        raise ValueError(f"tau must be finite and non-negative, not {taus}.")
    if not 0 < transport_share <= 1:
        raise ValueError(f"transport_share must be above 0 and at most 1, not {transport_share}.")
    if scale not in ("mean", "max"):
        raise ValueError(f"scale must be 'mean' or 'max', not {scale!r}.")
    if not (max_iter >= 1 and tol >= 0):
        raise ValueError(f"max_iter must be at least 1 and tol at least 0, not {max_iter} and {tol}.")
