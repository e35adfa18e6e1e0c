"""Predict a group's later cells from how other groups changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._read.design import Design
from .._read.study import read_studies
from .._store.write_prediction import write_predictions
from .._workers import Workers
from ..trends.inputs.gaps import warn_of_unknown
from ..trends.populations import each, flatten
from ..trends.prediction.predict import Prediction, predict_each
from ..trends.recipe import MAX_CELLS, N_STEPS, Recipe, recipe_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits
    from ..trends import Population

    Task = tuple[Population, list[list[list[Population]]]]


def parallel_trends(
    adata: AnnData,
    *,
    group_key: str,
    target: Any | Sequence[Any],
    condition_key: str,
    order: Sequence[Any] | None = None,
    control: Any = None,
    batch_key: str | None = None,
    reference: Any | Sequence[Any] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    units: StatedUnits | None = None,
    transform: Literal["auto"] | None = "auto",
    method: str = "default",
    n_steps: int = N_STEPS,
    max_cells: int = MAX_CELLS,
    n_jobs: int | None = None,
    client: Client | None = None,
    random_state: int | None = 0,
) -> AnnData:
    """Predict how a group's cells change, from its baseline and from groups seen before and after.

    Each cell responds as the reference cells like it did, whatever the mix of cell types, and needs no
    label. A target's later cells are never used to predict it. Read the result with `sw.get.response`,
    and use `sw.tl.cross_validate` to see how far to trust it.

    Parameters
    ----------
    adata
        Counts, log-normalised or signed values; in memory, backed or Dask. It is not changed.
    group_key
        The column of `.obs` that holds the groups: cell types, donors or lines.
    target
        The group to predict, or a list of them. Each gets the rows that a call for it alone would give.
    condition_key
        The column of `.obs` that holds the conditions or times.
    order
        The conditions or times, baseline first. Numbers and ordered categories need none.
    control
        For a screen, in place of `order`: the baseline of which every other label is a perturbation.
        Each perturbation that some reference has is predicted.
    batch_key
        The column of `.obs` that names plates or runs. A reference's later cells are then compared only
        with baseline cells of their own batch.
    reference
        One group or several to learn the change from. By default, every other usable group. With the
        methods `"default"` and `"fixed_mix"`, each serves the states that it has.
    layer
        The layer to use in place of `.X`.
    use_rep
        The key in `.obsm` of the coordinates to match cells in. By default, 30 principal components
        of the cells that are read.
    units
        What the values are, if they are not recognised: `"counts"`, `"ln"`, `"log2"`, `"log10"`,
        `"intensities"` or `"measurements"`.
    transform
        `"auto"` log-normalises counts. A cell's depth is its sum or, for a panel of genes, its
        `.obs["total_counts"]` or `["nCount_RNA"]`. `None` uses the values as given.
    method
        `"default"` matches cells, weighs references, shrinks each change by its evidence and gives each gene
        a realistic distribution. `"fixed_mix"` does the same, but never follows a change in the mix of cells.
        `"paper"` is the procedure of Saidi et al. with nothing added, `"gaussian"` its closed form for
        Gaussians, and `"mean_shift"` adds the references' mean change to every cell.
    n_steps
        Steps of each parallel transport of `"paper"`. Its error falls as 1 / `n_steps`.
    max_cells
        The most cells of a population that enter an exact plan. Five times as many of each
        reference are read. Every target cell is predicted.
    n_jobs
        Number of threads; all cores by default.
    client
        A Dask client, to work on its cluster instead.
    random_state
        Seed for samples, ties and the rounding of counts.

    Returns
    -------
    AnnData
        For each target and later state, one row for each of the target's baseline cells, in their order.
        As far as the references agree that the mix of cells changes, some rows are given over to repeats
        of the cells that become more common. That never happens with `control`.

        - `.X`: the prediction in the input's genes and units, not negative unless the input is.
          Counts come back as counts, at the depth of the source cell, whose total is `.obs["trends_total"]`.
        - `.obs`: the source cell's, with the predicted state in `condition_key` and the cell's name in
          `"source_cell"`. Columns that belong to the old state, such as a sample's name, get the prefix
          `source_`. `"trends_unmatched"` marks cells like nothing in the references, whose prediction is a
          guess. `"trends_used"` is false for empty cells, which are left as they are.
        - `.obsm[use_rep]`: the coordinates as the step moves them, and in `.obsm["trends_displacement"]`
          how far. Without `use_rep`, the predicted cells' are in `.obsm["X_trends"]`, and
          `.obsm["trends_projection"]` holds `.X` on the same axes; by default the two agree. Each target has
          axes of its own; a single target's are also in `.var["trends_centre"]` and
          `.varm["trends_loadings"]`.
        - `.varm["trends_change"]`, `["trends_error"]`, `["trends_subpopulation_…"]`,
          `.layers["trends_change"]`, `.obs["trends_subpopulation"]`: what `sw.get.response` reads.
        - `.uns["parallel_trends"]`: the references' `weights`, the predicted `populations` with their
          `sharpness` and `persistence`, the input's `units`, the `transform` (and for counts its `depth`),
          `params` and `format_version`.
    """
    design = Design.read(adata, group_key, condition_key, order, control, batch_key)
    recipe = recipe_for(method, n_steps, max_cells, random_state, is_screen=design.is_screen)
    workers = Workers(n_jobs, client)
    targets = design.groups([target] if target is None else target)
    options: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "units": units, "transform": transform}
    designs = {
        target: design.for_target(target).experiments(target, stepwise=recipe.is_stepwise)
        for target in targets
    }
    studies = read_studies(adata, designs, reference, recipe=recipe, **options)

    experiments = each(lambda study: study.experiment(recipe.seed), studies)
    tasks = [(own[0].baseline(0), [one.references(n_jobs=n_jobs) for one in own]) for own in experiments]
    predictions = _predict_targets(tasks, recipe, workers)

    warn_of_unknown(~np.all([one.is_predicted for one in flatten(predictions)], axis=0))
    starts = [own[0].samples[0][0] for own in experiments for _ in own]
    results = list(zip(flatten(studies), starts, flatten(predictions), strict=True))
    return write_predictions(adata, results, method, recipe, Workers(n_jobs))


def _predict_targets(tasks: Sequence[Task], recipe: Recipe, workers: Workers) -> list[list[Prediction]]:
    if len(tasks) == 1:
        return [predict_each(*tasks[0], recipe, workers)]
    # A large target that started last would keep one thread busy after the others had finished.
    largest_first = sorted(range(len(tasks)), key=lambda index: -len(tasks[index][0]))
    results = list(workers.map(_predict, largest_first, tasks, recipe, label="Predicting"))
    return [results[place] for place in np.argsort(largest_first)]


def _predict(index: int, tasks: Sequence[Task], recipe: Recipe) -> list[Prediction]:
    return predict_each(*tasks[index], recipe, Workers(n_jobs=1))  # the targets run in parallel
