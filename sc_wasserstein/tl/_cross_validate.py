"""Hold out each group in turn, to see how well it would have been predicted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from .._read.design import Design
from .._read.study import read_studies
from .._workers import Workers
from ..trends.inference.validation import hold_out
from ..trends.inputs.experiment import Experiment
from ..trends.prediction.recipe import MAX_CELLS, N_STEPS, recipe_for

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
    """Predict each group from the others, and score it beside three simpler predictions.

    Counts are scored log-normalised. A group is predicted from its baseline as sequenced, and only
    then thinned to the depth of its shallowest state. Groups above five times `max_cells` are sampled,
    and each group is predicted from the twelve whose baselines are nearest.

    Parameters
    ----------
    adata, group_key, condition_key, order, control, batch_key
        As for `sw.tl.parallel_trends`.
    groups
        The groups that take part, as targets and as references. By default, all usable ones.
    layer, use_rep, units, transform, method, n_steps, max_cells, n_jobs, client, random_state
        As for `sw.tl.parallel_trends`.

    Returns
    -------
    pandas.DataFrame
        One row for each `group`, later `state` and `method`. Beside `"parallel trends"`, the
        `"weighted shift"` adds the references' mean change under its weights to every cell, the
        `"mean shift"` does so under equal weights, and `"no change"` keeps the baseline.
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
    recipe, workers = recipe_for(method, n_steps, max_cells, random_state), Workers(n_jobs, client)
    design = Design.read(adata, group_key, condition_key, order, control, batch_key)
    if design.is_screen:
        recipe = replace(recipe, proportions=False)
    options: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "units": units, "transform": transform}
    (studies,) = read_studies(adata, {None: design.experiments()}, groups, recipe=recipe, **options)

    experiments = [(study.groups, Experiment.of(study.samples, recipe.seed)) for study in studies]
    held_out = list(dict.fromkeys(group for study in studies for group in study.groups))
    folds = list(workers.map(hold_out, held_out, experiments, recipe, label="Holding out"))
    return pd.DataFrame(
        {"group": group, "state": state, "method": name, **scores}
        for group, fold in zip(held_out, folds, strict=True)
        for index, states in fold.items()
        for state, methods in zip(studies[index].design.order[1:], states, strict=True)
        for name, scores in methods.items()
    )
