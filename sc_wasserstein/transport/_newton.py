"""Entropic transport by Newton's method in the log domain: slow for one pair, but sure at any epsilon."""

from __future__ import annotations

import numpy as np

from .._compiled import compiled

MAX_STEPS = 500
#: The marginal's error in the l1 norm, on the way down to epsilon and at the end.
COARSE, FINE = 1e-2, 1e-7


def entropic_costs(
    row: int,
    partners: np.ndarray,
    indptr: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    cost: np.ndarray,
    epsilon: float,
) -> np.ndarray:
    """Solve min ⟨P, cost⟩ + ε KL(P ‖ a ⊗ b) over the plans between `row` and each of `partners`."""
    own = slice(indptr[row], indptr[row + 1])
    columns = np.divide(cost[:, bins[own]], epsilon, dtype=np.float64, order="C")
    others = (slice(indptr[partner], indptr[partner + 1]) for partner in partners)
    values = [_solve(masses[other], masses[own], columns[bins[other]]) for other in others]
    return epsilon * np.array(values)


def _solve(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    """The problem with ε = 1, approached through ε = ..., 16, 4 so that each start is a close one."""
    if len(b) > len(a):
        a, b, cost = b, a, np.ascontiguousarray(cost.T)
    potential = np.zeros(len(b))
    first_stage = int(np.log(max(cost.max() / 2, 1)) / np.log(4))
    for stage in range(first_stage, -1, -1):
        tol = COARSE if stage else FINE
        value, potential = _ascend(a, b, cost / 4**stage, 4 * potential, tol)
    return value


@compiled()
def _ascend(
    a: np.ndarray, b: np.ndarray, cost: np.ndarray, potential: np.ndarray, tol: float
) -> tuple[float, np.ndarray]:
    """Maximise the semi-dual from `potential`, damping each step until it gains."""
    value, plan, marginal = _semi_dual(a, b, cost, potential)
    damping = 1.0
    for _ in range(MAX_STEPS):
        gradient = b - marginal
        error = np.abs(gradient).sum()
        if error < tol:
            return value, potential
        hessian = -np.dot(plan.T, plan)
        for q in range(len(b)):
            hessian[q, q] += marginal[q] + max(damping * error, 1e-12) * (marginal[q] + b[q])
        trial = potential + np.linalg.solve(hessian, gradient)
        reached = _semi_dual(a, b, cost, trial)
        if reached[0] >= value - 1e-13 * (1 + abs(value)):
            potential, damping = trial, damping / 4
            value, plan, marginal = reached
        else:
            damping *= 8
    raise RuntimeError("Newton's method did not converge on an entropic problem. Pass a larger epsilon.")


@compiled()
def _semi_dual(
    a: np.ndarray, b: np.ndarray, cost: np.ndarray, g: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """⟨b, g⟩ − Σ_k a_k log Σ_q b_q exp(g_q − cost_kq); its plan with rows over √a; the column sums."""
    n, m = cost.shape
    plan, marginal, offset = np.empty((n, m)), np.zeros(m), np.empty(m)
    value = 0.0
    for q in range(m):
        offset[q] = g[q] + np.log(b[q])
        value += b[q] * g[q]
    for k in range(n):
        peak, total = -np.inf, 0.0
        for q in range(m):
            peak = max(peak, offset[q] - cost[k, q])
        for q in range(m):
            exponent = offset[q] - cost[k, q] - peak
            plan[k, q] = np.exp(exponent) if exponent > -50 else 0.0
            total += plan[k, q]
        value -= a[k] * (peak + np.log(total))
        to_mass, to_root = a[k] / total, np.sqrt(a[k]) / total
        for q in range(m):
            marginal[q] += plan[k, q] * to_mass
            plan[k, q] *= to_root
    return value, plan, marginal
