"""A comparison of two conditions, in which each donor gives one number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

#: A sample of this many cells counts half. A batch's mean is shrunk as by this many samples at the centre.
SMALL_SAMPLE, BATCH_PRIOR = 100, 0.5


@dataclass(frozen=True)
class DonorDesign:
    """A donor's samples of one condition are pooled into an *arm*.

    A donor with both arms gives their difference, and a donor with one gives its level. So repeats count
    once, and pairs and single samples can stand in one regression.
    """

    #: Arms by samples: one where the sample belongs to the arm.
    pooling: sparse.csr_array
    is_case: np.ndarray
    #: Donors by arms: one for a donor's only arm, or its case less its control.
    contrasts: sparse.csr_array
    #: Arms by batches: the share of the arm's cells.
    batches: np.ndarray
    #: Donors by columns: an orthonormal basis of what the batches, and a common level, add to each number.
    nuisance: np.ndarray

    @classmethod
    def of(cls, conditions: np.ndarray, donors: np.ndarray, batches: np.ndarray) -> DonorDesign:
        """For each sample: 0 for a control, 1 for a case or −1 for neither; its donor; its cells by batch."""
        tested = np.flatnonzero(conditions >= 0)
        arms, arm_of = np.unique(2 * donors[tested] + conditions[tested], return_inverse=True)
        pooling = sparse.csr_array((np.ones(len(tested)), (arm_of, tested)), (len(arms), len(conditions)))
        is_case = arms % 2 == 1
        _, donor_of, n_arms = np.unique(arms // 2, return_inverse=True, return_counts=True)
        signs = np.where((n_arms[donor_of] == 2) & ~is_case, -1.0, 1.0)
        contrasts = sparse.csr_array((signs, (donor_of, np.arange(len(arms)))))
        cells = pooling @ batches
        shares = cells / cells.sum(axis=1, keepdims=True)
        return cls(pooling, is_case, contrasts, shares, linalg.orth((contrasts @ shares).round(12)))

    def expected(self, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """What each arm would count if the condition did nothing: at the rate of its batch, or of its pair.

        So a batch or a donor that lacks a state or a gene has no say in its fold change.
        """
        expected = sizes * (self.batches @ ratio(self.batches.T @ counts, self.batches.T @ sizes))
        pairs = abs(self.contrasts[self.is_paired])
        return expected * (1 + pairs.T @ (ratio(pairs @ counts, pairs @ expected) - 1))

    @property
    def effect(self) -> np.ndarray:
        """How much of the condition's effect each donor's number holds."""
        return self.contrasts @ self.is_case

    @property
    def is_paired(self) -> np.ndarray:
        return np.diff(self.contrasts.indptr) == 2

    @property
    def freedom(self) -> int:
        return len(self.nuisance) - self.nuisance.shape[1] - 1

    @property
    def is_confounded(self) -> bool:
        """Whether the batches alone could give any effect of the condition."""
        return np.allclose(self.nuisance @ (self.nuisance.T @ self.effect), self.effect)

    @property
    def donor_of_samples(self) -> np.ndarray:
        """Each sample's row among the donors. A sample that takes no part has the row after the last."""
        membership = (abs(self.contrasts) @ self.pooling).toarray()
        return np.where(membership.any(axis=0), membership.argmax(axis=0), len(membership))


def within_batches(vectors: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """The samples' vectors, less the posterior mean of their batch. `batches` counts their cells by batch.

    A batch of one or two samples keeps part of its mean, or they would be left with nothing but noise.
    """
    weights, shares = trust_in(batches.sum(axis=1)), batches / batches.sum(axis=1, keepdims=True)
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    weighted = shares.T * weights
    precision = weighted @ shares + BATCH_PRIOR * weights.mean() * np.eye(len(weighted))
    return centred - shares @ np.linalg.solve(precision, weighted @ centred)


def trust_in(n_cells: np.ndarray) -> np.ndarray:
    """How far samples of these sizes count in what describes the whole cohort."""
    return n_cells / (n_cells + SMALL_SAMPLE)


def ratio(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Of counts and sizes, which may be zero. Nothing over nothing is zero."""
    return numerator / denominator.clip(1e-100)
