"""Genes that some samples never measured: mark them, and let each gene use the samples that did."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._gaps import measured_genes
from ..._kmeans import nearest_centre
from ..._matrices import only_columns
from ..._report import warn
from ..populations import Population, each, flatten, measured_in

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .sample import Sample


def with_gaps_marked(courses: Sequence[Sequence[Sample]]) -> list[list[Sample]]:
    """Each group's samples, of which the incomplete ones know their genes and their share of molecules."""
    samples = flatten(courses)
    measured = measured_genes(np.array([s.detections for s in samples]), np.array(list(map(len, samples))))
    states = np.concatenate([np.arange(len(course)) for course in courses])
    # What every baseline lacks was switched on, unless the later cells have their own gaps, as after a join.
    if measured[states > 0].any(axis=0).all():
        measured[states == 0] |= ~measured[states == 0].any(axis=0)
    if measured.all():
        return list(map(list, courses))
    if measured.all(axis=0).sum() < 2:
        raise ValueError("The samples have no genes in common. Check that they name their genes alike.")
    means = np.array([_linear_means(sample) for sample in samples])
    is_fullest = measured.sum(axis=1) == measured.sum(axis=1).max()
    marked = {sample: sample for sample in samples}
    for index in np.flatnonzero(~measured.all(axis=1)):
        # A response changes the genes' shares, so other states count only for want of this one.
        say = is_fullest * np.where(states == states[index], 1, 1e-6)
        sums = means[:, measured[index] & measured[is_fullest].all(axis=0)].sum(axis=1)
        was_normalised = samples[index].units.kind in ("counts", "logarithms")
        coverage = float(np.average(sums, weights=say) / sums[index]) if was_normalised else 1.0
        marked[samples[index]] = replace(samples[index], measured=measured[index], coverage=coverage)
    return each(marked.get, courses)


def _linear_means(sample: Sample) -> np.ndarray:
    """Each gene's mean on the common scale, with any logarithm undone."""
    units, common = sample.units, sample.population.values
    return (common.expm1() if units.kind == "counts" else units.linear(common)).mean(axis=0)


def warn_of_unknown(is_unknown: np.ndarray) -> None:
    """Count the genes for which too few samples are left."""
    if is_unknown.any():
        warn(
            f"{is_unknown.sum():,} genes were not measured in the target, or in any of its references, as "
            "after an outer join. They are NaN in tables, and stay as they were in .X. If they were truly "
            "switched off in every cell, pass log-normalised values with transform=None."
        )


def filled(course: Sequence[Population], references: Sequence[Sequence[Population]]) -> list[Population]:
    """A group's states, with each gene that one of them lacks taken from the nearest cells that have it.

    A gene comes from one reference in all states, the nearest, so that it changes as it did there.
    """
    measured, course = measured_in(course), list(course)
    missing, values = ~measured, [cells.values for cells in course]
    if not missing.any():
        return course
    centre = course[0].coordinates.mean(axis=0)
    values = [only_columns(block, measured) for block in values]
    for lender in sorted(references, key=lambda r: np.linalg.norm(r[0].coordinates.mean(axis=0) - centre)):
        if (genes := missing & measured_in(lender)).any():
            for state, cells in enumerate(course):
                nearest = nearest_centre(cells.coordinates, lender[state].coordinates)
                values[state] += only_columns(lender[state].values, genes)[nearest]
            missing = missing & ~genes
    return [Population(v, cells.coordinates, measured) for v, cells in zip(values, course, strict=True)]
