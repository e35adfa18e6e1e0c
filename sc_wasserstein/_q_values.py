"""False discovery rates."""

from __future__ import annotations

import numpy as np


def q_values(
    p_values: np.ndarray, weights: np.ndarray | None = None, *, move_together: bool = False
) -> np.ndarray:
    """Benjamini and Hochberg's, among the p-values that are not NaN. Hypotheses may have prior `weights`.

    Each finding eases the threshold for the next. If the tests `move_together`, chance brings its findings
    in bulk, so n of them count as √n.
    """
    weights = np.ones(len(p_values)) if weights is None else weights
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested] / weights[tested], kind="stable")]
    n_findings = np.arange(1, len(order) + 1) ** (0.5 if move_together else 1)
    rates = p_values[order] * weights[order].sum() / weights[order] / n_findings
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1].clip(max=1)
    return np.maximum(adjusted, p_values)
