"""How each sample lies along the condition's shift, and which donors respond unlike the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._q_values import q_values
from .regression import LEAST_FREEDOM, donor_variances

if TYPE_CHECKING:
    from .design import DonorDesign
    from .shifts import Shifts
    from .tangents import Tangents

COLUMNS = ("response", "departure", "unusual_q")
#: Where the median response is lower, the donors share too little for it to be the unit.
LEAST_RESPONSE = 0.2


def positions(design: DonorDesign, shifts: Shifts, samples: Tangents) -> np.ndarray:
    """Samples by states: the displacement along the shift that the other donors show.

    Along a shift that was fitted to the sample itself, cases and controls would always seem apart.
    """
    directions = np.concatenate([shifts.held_out(), shifts.fit.effect(shifts.values)[..., None]], axis=2)
    directions = directions.T[design.donor_of_samples]  # the last serves the samples that took no part
    along = np.vecdot(samples.displacements, directions) / np.linalg.norm(directions, axis=2).clip(1e-100)
    return np.where((samples.cells > 0) & (shifts.fit.freedom >= LEAST_FREEDOM), along, np.nan)


def responses(
    design: DonorDesign, shifts: Shifts, arms: Tangents, states: np.ndarray
) -> dict[str, np.ndarray]:
    """The `COLUMNS` for each donor, over these states. They are NaN for a donor that is not paired.

    A donor's displacements are its *response* times the others', plus a *departure* in a direction of its
    own, whose length is given in units of the usual one.
    """
    noise = (abs(design.contrasts) @ arms.noise).T[states]
    is_known = np.isfinite(noise) & (shifts.fit.freedom[states, None] >= LEAST_FREEDOM) & design.is_paired
    donors = np.flatnonzero(is_known.any(axis=0))
    columns = np.full((len(COLUMNS), len(design.is_paired)), np.nan)
    if len(donors) > LEAST_FREEDOM:
        residuals = shifts.fit.residuals(shifts.values)
        own = residuals + shifts.fit.effect(shifts.values)[..., None]
        own, others = (vectors[:, states][..., donors] for vectors in (own, shifts.held_out()))
        variances = donor_variances(design, residuals[:, states], noise)
        columns[:, donors] = _compare(own, others, (is_known / variances)[:, donors])
    return dict(zip(COLUMNS, columns, strict=True))


def _compare(own: np.ndarray, others: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (weights * first * second).sum(axis=(0, 1))

    precision = product(others, others).clip(1e-100)
    response = product(own, others) / precision
    rest = own - response * others
    departure = np.sqrt(product(rest, rest) / (weights > 0).sum(axis=0)).clip(1e-50)

    freedom = len(response) - 2
    in_size = 2 * special.stdtr(freedom, -abs(_against_others(response, 1 / precision)))
    in_direction = special.stdtr(freedom, -_against_others(np.log(departure), np.zeros(len(departure))))
    p_values = np.minimum(2 * np.minimum(in_size, in_direction), 1)
    # Noise in the others' shift shrinks every response alike.
    return (
        response / max(np.median(response), LEAST_RESPONSE),
        departure / np.median(departure),
        q_values(p_values),
    )


def _against_others(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Student's t for each value among the others, which scatter by at least their sampling `noise`."""
    n, is_other = len(values), ~np.eye(len(values), dtype=bool)
    table = np.broadcast_to(values, (n, n))
    scatter = table.var(axis=1, ddof=1, where=is_other)
    variance = scatter * n / (n - 1) + np.maximum(noise - noise @ is_other / (n - 1), 0)
    return (values - table.mean(axis=1, where=is_other)) / np.sqrt(variance + 1e-100)
