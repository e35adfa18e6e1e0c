"""A closed-form estimate of the Sinkhorn divergence for all pairs, with its error.

From the bound B = −ε log(u_aᵀ K u_b), rescaling a alone gains G_a = −ε⟨a, log(K u_b / K u_a)⟩ − B,
and rescaling b alone gains G_b. The estimate is B + G_a + G_b. It misses only the coupling of the two
rescalings, of strength σ ≈ √(λ_a λ_b), and to second order that is worth at most

    (2σ √(G_a G_b) + σ² (G_a + G_b)) / (1 − σ²).

So it is tight wherever K is close to rank one on either support.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._matrices import row_range
from .._workers import spans
from ._bound import STRIP, strip_of_overlaps
from ._products import WIDTH, as_panels, sparse_product

if TYPE_CHECKING:
    from .._workers import Workers
    from ._self_transport import SelfTransport

#: A larger rate is not told apart from this one.
SLOWEST = 0.999


def self_rates(own: SelfTransport, kernel: np.ndarray, workers: Workers) -> np.ndarray:
    """For each histogram, a bound on λ, its self-transport plan's second eigenvalue.

    Scaling between a and b converges at about λ_a λ_b. It is slow where both hold mass that the
    kernel isolates, and the first few gains do not show that.
    """
    tasks = spans(len(kernel), STRIP)
    squared_eigenvalues = sum(workers.map(_squared_norms, tasks, own.plan_weights, kernel))
    return np.sqrt(np.clip(squared_eigenvalues - 1, np.finfo(kernel.dtype).eps, SLOWEST**2))


def pairwise_estimate(
    histograms: sparse.csr_array,
    own: SelfTransport,
    self_costs: np.ndarray,
    rates: np.ndarray,
    epsilon: float,
    workers: Workers,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The estimates and their errors, as strips for `from_strips`. `self_costs` holds each ½W(a, a) / ε."""
    dtype, log_panels = own.smoothed.dtype, as_panels(np.log(own.smoothed).T)
    shared = histograms.astype(dtype), own, log_panels, self_costs.astype(dtype), np.sqrt(rates), epsilon
    strips = workers.map(_strip, spans(len(rates), STRIP), *shared, label="Sinkhorn (closed form)")
    estimates, errors = zip(*strips, strict=True)
    return list(estimates), list(errors)


def _squared_norms(columns: slice, weights: sparse.csr_array, kernel: np.ndarray) -> np.ndarray:
    """What these columns add to each plan's squared Frobenius norm, the sum of its squared eigenvalues."""
    squares = kernel[:, columns] ** 2
    products = sparse_product(weights, as_panels(squares), squares.shape[1])
    return np.vecdot(weights[:, columns].toarray(), products)


def _strip(
    columns: slice,
    histograms: sparse.csr_array,
    own: SelfTransport,
    log_panels: np.ndarray,
    self_costs: np.ndarray,
    root_rates: np.ndarray,
    epsilon: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Every histogram a up to the last of `columns`, against each b of these. `log_panels` holds log Ku."""
    n_rows, n_columns = columns.stop, columns.stop - columns.start
    first_panel, last_panel = columns.start // WIDTH, -(-columns.stop // WIDTH)
    minus_bounds = np.log(strip_of_overlaps(own, columns))
    a_under_b = sparse_product(histograms, log_panels[first_panel:last_panel], n_columns, n_rows)
    b_under_a = sparse_product(row_range(histograms, columns), log_panels[:last_panel], n_rows).T
    gain_a = minus_bounds - a_under_b - self_costs[:n_rows, None]
    gain_b = minus_bounds - b_under_a - self_costs[columns]
    gains = gain_a + gain_b
    coupling = root_rates[:n_rows, None] * root_rates[columns]
    errors = (2 * np.sqrt(abs(gain_a * gain_b)) + coupling * abs(gains)) * coupling / (1 - coupling**2)
    return epsilon * (gains - minus_bounds), epsilon * errors
