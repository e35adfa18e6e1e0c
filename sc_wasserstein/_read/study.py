"""Read the populations that a prediction needs, and no other cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._report import warn
from .._units.record import PANEL_GENES
from ..trends.inputs.experiment import Experiment
from ..trends.inputs.gaps import with_gaps_marked
from ..trends.populations import flatten
from .annotation import require
from .cells import Cells
from .selection import Selection, doubts, sample_to_read, workable

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from .._units import StatedUnits, Units
    from ..trends import Recipe
    from ..trends.inputs.sample import Sample
    from .cells import Sampler
    from .design import Design

STEADY_RATIO = 1.25


@dataclass(frozen=True)
class Study:
    """One experiment: the target, if there is one, and then each usable reference."""

    design: Design
    cells: Cells
    units: Units
    groups: list[Any]
    #: For each group and state that was read, the positions of its usable cells in the object.
    rows: list[list[np.ndarray]]
    #: The cells behind `rows`.
    samples: list[list[Sample]]

    def experiment(self, seed: int) -> Experiment:
        """The samples, with the genes marked that some never measured; unless values are taken as given."""
        is_as_given = self.cells.stated == "measurements"
        return Experiment(self.samples if is_as_given else with_gaps_marked(self.samples), seed)

    def without(self, groups: Sequence[Any]) -> Study:
        """The same study with these groups left out."""
        stays = [group not in groups for group in self.groups]
        labels, rows = list(compress(self.groups, stays)), list(compress(self.rows, stays))
        return replace(self, groups=labels, rows=rows, samples=list(compress(self.samples, stays)))


def read_studies(
    adata: AnnData,
    designs: Mapping[Any, Sequence[Design]],
    reference: Any,
    *,
    layer: str | None,
    use_rep: str | None,
    units: StatedUnits | None,
    transform: str | None,
    recipe: Recipe,
    is_observed: bool = False,
) -> list[list[Study]]:
    """For each target in `designs`, a study of each of its experiments. A cell that several use is read once.

    A target's later cells are read only if it `is_observed`. For `None`, all groups are references.
    """
    require(transform, ["auto", None], "transform")
    selections = []
    for target, experiments in designs.items():
        options = (target, reference, is_observed, recipe.max_cells, recipe.seed)
        selections.append(workable([Selection.of(experiment, *options) for experiment in experiments]))

    is_read, n_predicted = np.zeros(adata.n_obs, dtype=bool), 0
    for selection in flatten(selections):
        is_read[np.concatenate(flatten(list(selection.rows.values())))] = True
        if selection.target is not None:
            n_predicted += len(selection.rows[selection.target][0]) * (len(selection.design.order) - 1)
    stated = "measurements" if transform is None else units
    cells = Cells(adata, np.flatnonzero(is_read), layer, use_rep, stated, n_predicted)
    if len(designs) > 1:
        baselines = [course[0] for selection in flatten(selections) for course in selection.rows.values()]
        cells.require_units_of(np.unique(np.concatenate(baselines)))

    selections = [workable([selection.keeping(cells.is_usable) for selection in own]) for own in selections]
    for message in dict.fromkeys(flatten([doubts(own) for own in selections])):
        warn(message)
    sample_of = cells.sampler()
    studies = [_studies(own, cells, sample_of, recipe) for own in selections]
    if stated is None and cells.is_gene.sum() < PANEL_GENES and not cells.outside.any():
        for study in flatten(studies):
            _require_steady_totals(study)
    return studies


def _require_steady_totals(study: Study) -> None:
    """Refuse counts of a panel whose sum changes between states, in the target or in most references."""
    if study.units.kind != "counts":
        return
    medians = [[np.median(study.cells.totals(rows)) for rows in course] for course in study.rows]
    first, *others = [max(course) / max(min(course), 1e-30) for course in medians]
    if (ratio := max(first, np.median(others))) > STEADY_RATIO:
        raise ValueError(
            f"The cells' sum over these {study.cells.is_gene.sum()} genes changes {ratio:.2g}-fold between "
            "states, and in so few genes depth and response cannot be told apart. Put each cell's sum over "
            "all genes in .obs['total_counts'], or log-normalise before subsetting genes. Otherwise pass "
            "units='counts' if the sum is depth, or transform=None if it is not."
        )


def _studies(
    experiments: Sequence[Selection], cells: Cells, sample_of: Sampler, recipe: Recipe
) -> list[Study]:
    """One target's studies, which all have the same units."""
    # Targets that draw on the same groups get the same units, and so can share their samples.
    baselines = [one.design.rows[group][0] for one in experiments for group in one.complete]
    rows = np.unique(np.concatenate([sample_to_read(b, recipe.max_cells, recipe.seed) for b in baselines]))
    units = cells.units(rows[cells.is_usable(rows)])
    studies = []
    for one in experiments:
        courses = list(one.complete.values())
        samples = [[sample_of(rows, units) for rows in course] for course in courses]
        studies.append(Study(one.design, cells, units, list(one.complete), courses, samples))
    return studies
