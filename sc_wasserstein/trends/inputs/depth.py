"""Keep sequencing depth from looking like a response.

Normalising alone would leave a shallower sample with more zeros, as if genes had been switched off. So the
deeper samples are thinned at random.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..._units.record import PANEL_GENES

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .sample import Sample


@dataclass(frozen=True)
class Thinning:
    """What brings a sample to the depth of others: see `Sample.thinned`."""

    kept: float = 1.0
    factor: float = 1.0

    def __call__(self, sample: Sample, seed: int) -> Sample:
        return sample.thinned(self.kept, self.factor, seed)


def thinnings(samples: Sequence[Sample], masses: Sequence[np.ndarray] | None = None) -> list[Thinning]:
    """For each sample, the way to the shallowest. `masses` weigh the cells, to compare like with like."""
    units, n_genes = samples[0].units, samples[0].values.shape[1]
    if units.kind not in ("counts", "logarithms") or not all(sample.values.nnz for sample in samples):
        return [Thinning()] * len(samples)
    masses = masses or [np.full(len(sample), 1 / len(sample)) for sample in samples]
    if all(sample.molecule_sizes[1] for sample in samples):
        return _by_molecules(samples, masses)
    return _by_detections(samples, masses) if n_genes >= PANEL_GENES else [Thinning()] * len(samples)


def depth_gaps(depths: Sequence[np.ndarray], masses: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
    """Each sample's mean log depth above the lowest, and the share of those gaps that is not chance."""
    logs = [np.log(np.maximum(depth, 1e-30)) for depth in depths]
    means = np.array([mass @ values for mass, values in zip(masses, logs, strict=True)])
    noise = [mass**2 @ (values - mass @ values) ** 2 for mass, values in zip(masses, logs, strict=True)]
    precisions = 1 / (np.array(noise) + 1e-8)
    statistic = precisions @ (means - np.average(means, weights=precisions)) ** 2
    by_chance = special.chdtri(max(len(depths) - 1, 1), 0.05)
    return means - means.min(), 1 - by_chance / max(statistic, by_chance)


def _by_molecules(samples: Sequence[Sample], masses: Sequence[np.ndarray]) -> list[Thinning]:
    """Equalise the number of molecules, and bring logarithms back to the scale that they were given."""
    sizes = [sample.molecule_sizes[0] for sample in samples]
    is_unscaled = all(map(_is_constant, sizes))
    has_one_sum = all(_is_constant(sample.totals) for sample in samples)
    is_whole = samples[0].values.shape[1] >= PANEL_GENES and (is_unscaled or has_one_sum)
    # Where cells were normalised with other genes than these, only their size factors show their depth.
    totals = [one.totals if is_whole or one.units.kind == "counts" else 1 for one in samples]
    depths = [total / size / one.coverage for total, size, one in zip(totals, sizes, samples, strict=True)]
    gaps, real = depth_gaps(depths, masses)
    kept = np.exp(-real * gaps)

    factors = np.ones(len(samples))
    if samples[0].units.kind == "logarithms" and not is_unscaled:
        sums = np.array([np.median(sample.totals) if has_one_sum else 1 for sample in samples])
        factors = (sums[gaps.argmin()] / sums).round(3) / kept
    return list(map(Thinning, kept.tolist(), factors.tolist()))


def _is_constant(values: np.ndarray) -> bool:
    """But for rounding."""
    low, high = np.quantile(values, [0.25, 0.75])
    return bool(high < 1.02 * low)


def _by_detections(samples: Sequence[Sample], masses: Sequence[np.ndarray]) -> list[Thinning]:
    """Where values do not show their molecules, thin them until as many genes are detected."""
    is_shared = np.ones(samples[0].values.shape[1], dtype=bool)
    for sample in samples:
        is_shared &= True if sample.measured is None else sample.measured
    detected = [np.maximum((sample.values != 0) @ is_shared.astype(float), 1) for sample in samples]
    gaps, real = depth_gaps(detected, masses)
    shares = [_share_that_detects(np.exp(-real * gap), one) for gap, one in zip(gaps, samples, strict=True)]
    return [Thinning(kept, 1 / kept if samples[0].units.kind == "logarithms" else 1) for kept in shares]


def _share_that_detects(share_of_genes: float, sample: Sample) -> float:
    """The share of the molecules that leaves this share of the detections."""
    from scipy.optimize import brentq

    if share_of_genes == 1:
        return 1.0
    molecules, frequencies = np.unique(sample.molecules(), return_counts=True)

    def surplus(kept: float) -> float:
        return float(np.average(1 - (1 - kept) ** molecules, weights=frequencies) - share_of_genes)

    return brentq(surplus, 0, 1, xtol=1e-6) or 1e-6
