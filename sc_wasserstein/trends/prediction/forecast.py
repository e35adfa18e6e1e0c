"""What the references say about one later state of a target, before any cell is made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..moments import Moments
from ..references.intervals import Calibration, Uncertainty, cell_variances
from ..references.model import ReferenceModel
from .proportions import Proportions

if TYPE_CHECKING:
    from ..populations import Population
    from ..recipe import Recipe
    from ..references.evidence import Evidence
    from ..references.matches import Matches
    from ..references.model import Response


@dataclass(frozen=True)
class Forecast:
    """The evidence on each subpopulation, its response, and their later shares."""

    matches: Matches
    model: ReferenceModel
    evidence: list[Evidence]
    responses: list[Response]
    proportions: Proportions
    calibration: Calibration

    @classmethod
    def fit(cls, matches: Matches, recipe: Recipe) -> Forecast:
        """Fit the model on all cells together, and ask it about each subpopulation."""
        pooled = matches.pooled_evidence()
        model = ReferenceModel.fit(pooled, recipe)
        kept = model.response(pooled).kept
        evidence = [matches.evidence(part, pooled) for part in range(len(matches.members))]
        responses = [model.response(own, kept) for own in evidence]
        proportions = Proportions.fit(matches, recipe.proportions and recipe.quantiles)
        return cls(matches, model, evidence, responses, proportions, Calibration.fit(model, pooled))

    @property
    def weights(self) -> np.ndarray:
        """The weight of each reference, averaged over the target's cells."""
        return self.matches.shares @ [response.weights for response in self.responses]

    @property
    def baseline_slope(self) -> float:
        """The share of the target's gap to the references that lasts, averaged over cells and genes."""
        return float(self.matches.shares @ [response.baseline_slope.mean() for response in self.responses])

    def uncertainty(self, cells: Population, labels: np.ndarray, unmatched: np.ndarray) -> Uncertainty:
        """Of these predicted cells, whose subpopulations are `labels`. `unmatched` is about the baseline."""
        pairs = list(zip(self.evidence, self.responses, strict=True))
        expected = np.array([own.target.mean + response.change for own, response in pairs])
        membership = np.eye(len(pairs))[labels].T
        means = Moments.of(cells.values, membership / membership.sum(axis=1, keepdims=True).clip(1)).mean
        means = np.where(membership.any(axis=1, keepdims=True), means, expected)

        # Cells that are like none in the references may respond twice as much, or not at all.
        errors = np.array([self.calibration.error(*pair) for pair in pairs])
        guessed = np.maximum(
            self.matches.target.weights @ unmatched, [own.extrapolation for own in self.evidence]
        )
        errors = np.hypot(errors, guessed[:, None] * [response.change for response in self.responses])
        variances = np.array([cell_variances(*pair) for pair in pairs])
        return Uncertainty(
            membership.sum(axis=1).astype(int),
            means,
            errors,
            variances,
            self.proportions.scatter,
            self.calibration.widths,
            means - expected,
        )
