"""The learned distance, between any cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ... import transport
from ..._limits import require_distances
from ..._report import progress
from ..._workers import Workers, spans
from .regularizers import Regularizer, add_regularizer, regularizer_paired

if TYPE_CHECKING:
    from ..profiles.model import ProfileModel, Profiles


@dataclass(frozen=True)
class Geometry:
    """The learned distance between cells: D = (transport under `cost` + τR) / `divisor`."""

    model: ProfileModel
    #: Between the bins of the histograms, and of scale one.
    cost: np.ndarray
    method: transport.Method
    epsilon: float
    regularizer: Regularizer
    tau: float
    divisor: float
    #: The relative accuracy of transport.
    accuracy: float

    def pairwise(self, profiles: Profiles, workers: Workers = Workers()) -> np.ndarray:
        """D between all `profiles`."""
        require_distances(profiles.shape[0], "cells", self.method, "Ask for fewer cells.")
        return self.between(self.model.histograms(profiles), self.points(profiles), workers)

    def between(self, histograms: np.ndarray, points: np.ndarray, workers: Workers) -> np.ndarray:
        """D between all `histograms`, whose `points` give R."""
        values = transport.pairwise(
            histograms,
            self.cost,
            method=self.method,
            epsilon=self.epsilon,
            tol=self.accuracy,
            workers=workers,
        )
        return add_regularizer(values, self.regularizer, points, self.combine, workers)

    def paired(self, profiles: Profiles, candidates: np.ndarray, workers: Workers) -> np.ndarray:
        """D from each profile to those that its row of `candidates` names."""
        values = np.empty(candidates.shape)
        for rows in progress(spans(len(candidates), 512), "Neighbours"):
            named, partners = np.unique(candidates[rows], return_inverse=True)
            own, others = profiles[rows], profiles[named]
            histograms = np.vstack([self.model.histograms(own), self.model.histograms(others)])
            n = own.shape[0]
            pairs = np.c_[np.arange(n).repeat(candidates.shape[1]), n + partners.ravel()]
            moved = transport.paired(
                histograms,
                self.cost,
                pairs,
                method=self.method,
                epsilon=self.epsilon,
                tol=self.accuracy,
                workers=workers,
            )
            fixed = regularizer_paired(
                self.regularizer, self.points(own)[:, None], self.points(others)[partners]
            )
            values[rows] = self.combine(moved.reshape(n, -1), fixed)
        return values

    def points(self, profiles: Profiles) -> np.ndarray:
        """What R is a norm between."""
        if self.regularizer == "spectral":
            return self.model.directions(profiles)
        return self.model.histograms(profiles)

    def combine(self, moved: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        """D from transport and R. It overwrites both."""
        fixed *= self.tau
        moved += fixed
        moved /= self.divisor
        return moved
