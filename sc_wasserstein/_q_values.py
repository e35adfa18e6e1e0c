"""False discovery rates."""

from __future__ import annotations

import numpy as np


def q_values(p_values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Benjamini and Hochberg's, among the p-values that are not NaN. Hypotheses may have prior `weights`."""
    weights = np.ones(len(p_values)) if weights is None else weights
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested] / weights[tested], kind="stable")]
    rates = p_values[order] * weights[order].sum() / weights[order] / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1].clip(max=1)
    return np.maximum(adjusted, p_values)
