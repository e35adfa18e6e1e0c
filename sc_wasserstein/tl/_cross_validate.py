"""Hold out each group in turn, to see how well it would have been predicted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from .._read.annotation import read_labels, require
from .._read.design import Design, labels_of
from .._read.study import read_studies
from .._workers import Workers
from ..trends.populations import each
from ..trends.recipe import MAX_CELLS, N_STEPS, recipe_for
from ..trends.validation import Trial, hold_out

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits


def cross_validate(
    adata: AnnData,
    *,
    group_key: str,
    condition_key: str,
    order: Sequence[Any] | None = None,
    control: Any = None,
    batch_key: str | None = None,
    groups: Sequence[Any] | None = None,
    target: Any | Sequence[Any] | None = None,
    groupby: str | None = None,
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
) -> pd.DataFrame:
    """Predict each group from the others, and score it beside four simpler predictions.

    Counts are scored log-normalised. A group is predicted from its baseline as sequenced, and only
    then thinned to the depth of its shallowest state. Groups above five times `max_cells` are sampled,
    and each group is predicted from the twelve whose baselines are nearest.

    Parameters
    ----------
    adata, group_key, condition_key, order, control, batch_key
        As for `sw.tl.parallel_trends`.
    groups
        The groups that take part, as targets and as references. By default, all usable ones.
    target
        One or several of those to hold out, each learning from all the others. By default, all.
    groupby
        A column of `.obs`, such as cell types, whose labels are scored apart. No prediction is told them.
        A label needs two cells of the group at baseline, and two later.
    layer, use_rep, units, transform, method, n_steps, max_cells, n_jobs, client, random_state
        As for `sw.tl.parallel_trends`.

    Returns
    -------
    pandas.DataFrame
        One row for each `group`, later `state`, label of `groupby` and `method`. Beside `"parallel trends"`,
        the `"cluster shift"` adds to each cluster of cells the mean change of the reference cells like it.
        The `"weighted shift"` adds the references' mean change under our weights to every cell, the
        `"mean shift"` does so under equal weights, and `"no change"` keeps the baseline. `"real halves"`
        scores one half of the real cells against the other, and so shows what sampling alone costs.
        The responsive genes are the 100 with the largest observed t statistic.

        - `energy_distance`: between predicted and observed cells, on the responsive genes. It is
          zero on average for a perfect prediction.
        - `w2`: the Wasserstein distance between them. Sampling keeps it well above zero, and it
          favours predictions with too little spread.
        - `r2_change`: the share of the squared change in all genes' means that was predicted; zero
          for no change and one at best.
        - `variance_error`, `covariance_error`: the root mean square errors in the responsive genes'
          variances, and in the covariances between them.
        - `gene_recovery`: the share of the responsive genes (at most a quarter of all genes) that
          the prediction also ranks as such, in the right direction.
    """
    design = Design.read(adata, group_key, condition_key, order, control, batch_key)
    recipe = recipe_for(method, n_steps, max_cells, random_state, is_screen=design.is_screen)
    workers = Workers(n_jobs, client)
    options: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "units": units, "transform": transform}
    if groups is not None and len(design.groups(groups)) == 1:
        raise ValueError(
            f"One group has no reference. To hold it out and learn from all, pass target={groups!r}."
        )
    codes, labels = _labels(adata, groupby)
    experiments = design.experiments(stepwise=recipe.is_stepwise)
    (studies,) = read_studies(adata, {None: experiments}, groups, recipe=recipe, **options)

    usable = list(dict.fromkeys(group for study in studies for group in study.groups))
    held_out = usable if target is None else design.groups(target)
    for group in held_out:
        require(group, usable, "usable group")
    trials = [
        Trial(study.experiment(recipe.seed), study.groups, each(codes.take, study.rows)) for study in studies
    ]
    folds = workers.map(hold_out, held_out, trials, recipe, label="Holding out")
    table = pd.DataFrame(
        {
            "group": group,
            "state": studies[trial].design.order[state],
            **labels[label],
            "method": name,
            **scores,
        }
        for group, fold in zip(held_out, list(folds), strict=True)
        for trial, state, label, name, scores in fold
    )
    if table.empty:
        raise ValueError(
            f"No label in .obs[{groupby!r}] has two cells of one group both at baseline and later. "
            "Pass a column, such as cell types, that labels the cells of every state."
        )
    return table


def _labels(adata: AnnData, groupby: str | None) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Each cell's code, and for each code the columns that it adds to the table."""
    if groupby is None:
        return np.zeros(adata.n_obs, dtype=int), [{}]
    if groupby in ("group", "state", "method"):
        raise ValueError(f"The table has a column {groupby!r} of its own. Rename .obs[{groupby!r}].")
    column = read_labels(adata, groupby)
    return column.cat.codes.to_numpy(), [{groupby: label} for label in labels_of(column)]
