"""Differences in differences: the target against its references, and each reference against the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..references.model import ReferenceModel
from ..references.weights import TRUSTED_CELLS

if TYPE_CHECKING:
    from ..recipe import Recipe
    from ..references.evidence import Evidence


@dataclass(frozen=True)
class Contrasts:
    """Coefficients on populations: the target before and after, then each reference before and after."""

    effect: np.ndarray
    #: A row for each reference, as if it were the target; none if there is only one. They are scaled so
    #: that the squares of all placebo effects sum to the variance of one group's change.
    placebos: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence, recipe: Recipe) -> Contrasts:
        """With the weights that a prediction would give the references."""
        model, n, change = ReferenceModel.fit(evidence, recipe), len(evidence), [-1, 1]
        effect = np.kron(np.r_[1, -model.weights(evidence)], change)
        if n == 1:
            return cls(effect, np.zeros((0, len(effect))))
        held_out = np.array([model.weights(evidence, reference) for reference in range(n)])
        trust = np.minimum(evidence.before.size, evidence.after.size).clip(max=TRUSTED_CELLS)
        placebos = np.sqrt(trust)[:, None] * (np.eye(n) - held_out)
        placebos /= np.linalg.norm(placebos)
        return cls(effect, np.kron(np.c_[np.zeros(n), placebos], change))

    @property
    def weights(self) -> np.ndarray:
        """The weight of each reference."""
        return self.effect[2::2]

    @property
    def inflation(self) -> float:
        """The variance of the effect, as a multiple of that of one group's change."""
        return float(1 + self.weights @ self.weights)

    @property
    def placebo_freedom(self) -> float:
        """Satterthwaite's degrees of freedom for the placebos' sum of squares: at most references − 1."""
        gram = self.placebos @ self.placebos.T
        return float(gram.trace() ** 2 / np.vdot(gram, gram)) if len(gram) else 1.0
