"""Uncertainty from leaving out one unit at a time: a replicate, or a random batch of cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

if TYPE_CHECKING:
    from collections.abc import Sequence

MAX_UNITS = 100


@dataclass(frozen=True)
class JackknifedMean:
    """The means of a population's columns, and how they shift without each unit that it has."""

    value: np.ndarray
    units: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray | sparse.csr_array, masses: np.ndarray, unit_of_cell: np.ndarray
    ) -> JackknifedMean:
        units, rows = np.unique(unit_of_cell, return_inverse=True)
        members = sparse.csr_array((masses, (rows, np.arange(len(masses)))))
        sums, shares = members @ values, members.sum(axis=1)
        sums = sums.toarray() if sparse.issparse(sums) else sums
        mean = sums.sum(axis=0)
        return cls(mean, units, (np.outer(shares, mean) - sums) / (1 - shares)[:, None])


@dataclass(frozen=True)
class Jackknife:
    """Units that may span several populations, in strata that share none."""

    #: For each population, the unit of each cell.
    units: list[np.ndarray]
    #: The stratum of each unit.
    strata: np.ndarray

    @classmethod
    def of_cells(cls, sizes: Sequence[int], n_units: int, seed: int) -> Jackknife:
        """Each unit is a random, equal share of every population."""
        rng, n_units = np.random.default_rng(seed), min(n_units, MAX_UNITS)
        return cls([rng.permutation(size) % n_units for size in sizes], np.zeros(n_units, dtype=int))

    @classmethod
    def of_replicates(cls, replicates: Sequence[np.ndarray]) -> Jackknife:
        """Each unit is a replicate, whether it was measured in one population or in several."""
        names = np.unique(np.concatenate(replicates))
        present = np.array([np.isin(names, labels) for labels in replicates], dtype=float)
        strata = connected_components(present.T @ present)[1]
        # Each unit costs time, so merge replicates where there are very many. Taking them in turn, in
        # the order of their populations leaves every population in more than one unit.
        merged = np.empty(len(names), dtype=int)
        merged[np.lexsort([*present, strata])] = np.arange(len(names)) % MAX_UNITS
        kept, unit = np.unique(strata * MAX_UNITS + merged, return_inverse=True)
        return cls([unit[np.searchsorted(names, labels)] for labels in replicates], kept // MAX_UNITS)

    def __getitem__(self, populations: np.ndarray) -> Jackknife:
        return Jackknife.of_replicates([self.units[index] for index in populations])

    def deviations(self, estimates: np.ndarray) -> np.ndarray:
        """From one row of estimates per unit left out, rows whose squares sum to the variance."""
        same = self.strata[:, None] == self.strata
        sizes = same.sum(axis=1, keepdims=True)
        return (estimates - same @ estimates / sizes) * np.sqrt(1 - 1 / sizes)

    def deviations_of_sum(self, coefficients: np.ndarray, means: Sequence[JackknifedMean]) -> np.ndarray:
        """`deviations`, for the sum of `means` times their `coefficients`."""
        shifts = np.zeros((len(self.strata), len(means[0].value)))
        for index in np.flatnonzero(coefficients).tolist():
            shifts[means[index].units] += coefficients[index] * means[index].shifts
        return self.deviations(shifts)

    def degrees_of_freedom(self, squares: np.ndarray) -> np.ndarray:
        """Satterthwaite's, for the variance that sums each column of `squares`."""
        members = np.unique(self.strata)[:, None] == self.strata
        parts = members @ (squares + 1e-100)
        return parts.sum(axis=0) ** 2 / (1 / (members.sum(axis=1) - 1) @ parts**2)
