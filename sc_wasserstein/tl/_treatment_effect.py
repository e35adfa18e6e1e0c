"""Compare a treated group with what it would have become untreated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from .._blas import one_blas_thread
from .._q_values import q_values
from .._read.annotation import gene_names, read_labels, require
from .._read.design import Design, as_written
from .._read.study import Study, read_studies
from .._report import warn
from .._store.effects import EffectParams, Independent, write_effect
from .._store.write_prediction import write_predictions
from .._workers import Workers
from ..trends.axes import axes_for
from ..trends.inference.effects import Effect, estimate_effect
from ..trends.inputs.experiment import Experiment
from ..trends.inputs.gaps import warn_of_unknown
from ..trends.populations import each, flatten
from ..trends.prediction.predict import Prediction, predict_each
from ..trends.recipe import MAX_CELLS, N_STEPS, Recipe, recipe_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits
    from ..trends.inputs.sample import Sample

    Task = tuple[list[Sample], list[np.ndarray] | None]


def treatment_effect(
    adata: AnnData,
    *,
    group_key: str,
    target: Any,
    condition_key: str,
    order: Sequence[Any] | None = None,
    reference: Any | Sequence[Any] | None = None,
    treated_from: Any = None,
    batch_key: str | None = None,
    replicate_key: str | None = None,
    level: float = 0.95,
    layer: str | None = None,
    use_rep: str | None = None,
    gene_symbols: str | None = None,
    units: StatedUnits | None = None,
    transform: Literal["auto"] | None = "auto",
    method: str = "default",
    n_steps: int = N_STEPS,
    max_cells: int = MAX_CELLS,
    n_jobs: int | None = None,
    client: Client | None = None,
    random_state: int | None = 0,
) -> AnnData:
    """Estimate how a treated group departs from the course that untreated references predict for it.

    The estimate assumes that, untreated, the target would have changed in parallel with the
    references. Intervals cover sampling noise and, with several references, how much those differ from
    one another. One reference cannot show that, so a failure of the assumption then reads as an effect.
    Cells are compared with cells like them, and at the depth of the shallowest population that has weight.

    Parameters
    ----------
    adata, group_key, condition_key, order
        As for `sw.tl.parallel_trends`.
    target
        The treated group, observed in every state.
    reference
        One untreated group or several. By default, every other usable group.
    treated_from
        The first state under treatment; by default the second of `order`. The counterfactual starts
        from the state before it. Earlier states check the assumption, with a warning if it fails.
    batch_key
        The column of `.obs` that names plates or runs. Each group's later cells are then compared only
        with baseline cells of their own batch.
    replicate_key
        The column of `.obs` that names independent samples, such as donors or wells. Whole replicates
        are then left out in turn. With one reference and no replicates, cells count as independent, and
        intervals are too narrow for conclusions about other samples. A reference needs two replicates in
        each state, or is left out.
    level
        The coverage of the intervals.
    gene_symbols
        A column of `.var` with the names that the table of genes shows.
    layer, use_rep, units, transform, method, n_steps, max_cells, n_jobs, client, random_state
        As for `sw.tl.parallel_trends`.

    Returns
    -------
    AnnData
        The counterfactual cells, with the slots of `sw.tl.parallel_trends`, and in
        `.uns["treatment_effect"]` its `params`, `format_version` and the entries below. Both tables have
        the `state` as text and its `period`: `"pre"` before treatment and `"post"` under it.

        - `"independent"`: what the intervals count as independent. It is `"groups"` with several
          references, and otherwise `"replicates"` or `"cells"`.
        - `"genes"`: for each state and `gene`, the `observed` and `counterfactual` means, their
          difference `effect` with its interval from `low` to `high`, the `p_value`, and the
          Benjamini–Hochberg `q_value` within the state.
        - `"populations"`: for each state, the `energy_distance` between observed and counterfactual
          cells, a cautious interval from `low` to `high`, and the `p_value`. It is measured in the
          leading coordinates, in the units of expression, as `sw.tl.cross_validate` measures its own.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    if pd.api.types.is_list_like(target):
        raise ValueError("An effect is estimated for one target at a time. Pass one label as target.")
    recipe, workers = recipe_for(method, n_steps, max_cells, random_state).unbiased(), Workers(n_jobs, client)
    design = Design.read(adata, group_key, condition_key, order, batch_key=batch_key)
    target = design.group(target)
    design = design.for_target(target)
    names = gene_names(adata, gene_symbols)
    treated_from = design.order[1] if treated_from is None else as_written(treated_from)
    require(treated_from, design.order[1:], "state after the baseline")
    start = design.order.index(treated_from) - 1
    options: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "units": units, "transform": transform}
    earlier = design.in_states(range(start + 1)).experiments(stepwise=recipe.is_stepwise) if start else []
    treated = design.in_states(range(start, len(design.order))).experiments(stepwise=recipe.is_stepwise)
    designs = {target: earlier + treated}
    (studies,) = read_studies(adata, designs, reference, recipe=recipe, is_observed=True, **options)
    replicates = None if replicate_key is None else read_labels(adata, replicate_key).cat.codes.to_numpy()
    if replicates is not None:
        studies = [_with_replicates(study, replicates, replicate_key) for study in studies]

    experiments = [study.experiment(recipe.seed) for study in studies]
    tasks = [
        (
            _ends(experiment.samples, state),
            replicates if replicates is None else _ends(each(replicates.take, study.rows), state),
        )
        for study, experiment in zip(studies, experiments, strict=True)
        for state in range(1, len(study.design.order))
    ]
    n_threads = n_jobs if len(tasks) == 1 else 1  # several states run in parallel
    effects = list(workers.map(_estimate, tasks, recipe, level, n_threads, label="Testing"))
    periods = ["pre"] * start + ["post"] * (len(effects) - start)
    labels = pd.DataFrame({"state": [str(state) for state in design.order[1:]], "period": periods})
    genes, populations = _tabulate(effects, labels, names[studies[0].cells.is_gene])
    _check_pre_trend(genes, populations, level)
    warn_of_unknown(np.isnan(sum(effect.genes["effect"] for effect in effects)))

    results = _counterfactuals(studies[len(earlier) :], experiments[len(earlier) :], recipe, workers)
    result = write_predictions(adata, results, method, recipe, Workers(n_jobs))
    params = EffectParams(level=level, replicate_key=replicate_key, gene_symbols=gene_symbols)
    fewest = min(len(study.groups) - 1 for study in studies)
    write_effect(result, genes, populations, _independent(fewest, replicate_key), params)
    return result


def _counterfactuals(
    studies: Sequence[Study], experiments: Sequence[Experiment], recipe: Recipe, workers: Workers
) -> list[tuple[Study, Sample, Prediction]]:
    """Each experiment may have baseline cells of its own batches, but all share one set of axes."""
    references = [experiment.references(n_jobs=workers.n_jobs) for experiment in experiments]
    starts = [experiment.samples[0][0] for experiment in experiments]
    groups = [[start.population, *flatten(own)] for start, own in zip(starts, references, strict=True)]
    with one_blas_thread():
        axes = axes_for(flatten(groups), recipe.seed)
    return [
        (study, start, predict_each(start.population, [own], recipe, workers, axes)[0])
        for study, start, own in zip(studies, starts, references, strict=True)
    ]


def _ends(courses: Sequence[Sequence[Any]], state: int) -> list[Any]:
    """Each group at baseline and in this state."""
    return [course[end] for course in courses for end in (0, state)]


def _estimate(task: Task, recipe: Recipe, level: float, n_jobs: int | None) -> Effect:
    return estimate_effect(*task, recipe, level, Workers(n_jobs))


def _independent(n_references: int, replicate_key: str | None) -> Independent:
    if n_references > 1:
        return "groups"
    return "cells" if replicate_key is None else "replicates"


def _with_replicates(study: Study, labels: np.ndarray, key: str | None) -> Study:
    """The study without the references that cannot be resampled. `labels` has each cell's replicate."""
    single = {}
    for group, course in zip(study.groups, each(labels.take, study.rows), strict=True):
        for state, codes in zip(study.design.order, course, strict=True):
            where = f"of {group!r} in {state!r}"
            if (codes < 0).any():
                raise ValueError(f"{(codes < 0).sum()} cells {where} have no {key!r}. Label or remove them.")
            if len(np.unique(codes)) < 2:
                single[group] = where
    fault = f"All cells {' and '.join(single.values())} come from one {key!r}, and resampling needs two."
    if study.groups[0] in single or len(single) == len(study.groups) - 1:
        raise ValueError(f"{fault} Choose other groups, or leave replicate_key out to resample cells.")
    if single:
        warn(f"{fault} These references are left out.")
    return study.without(list(single))


def _tabulate(
    effects: list[Effect], labels: pd.DataFrame, names: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of genes and of populations. `labels` has a row for each of `effects`."""
    tables = [pd.DataFrame({"gene": names.to_numpy(), **effect.genes}) for effect in effects]
    genes = pd.concat(tables, keys=labels.index).droplevel(1)
    genes["q_value"] = np.concatenate([q_values(table["p_value"].to_numpy()) for table in tables])
    populations = pd.DataFrame([effect.population for effect in effects])
    return labels.join(genes).reset_index(drop=True), labels.join(populations)


def _check_pre_trend(genes: pd.DataFrame, populations: pd.DataFrame, level: float) -> None:
    """Test each earlier state twice: as a population, and by its genes, as a few can hide among the rest."""
    before = populations[populations["period"] == "pre"].set_index("state")
    of_genes = genes.groupby("state", observed=True)["q_value"].min().reindex(before.index)
    n_tests = 2 * len(before)
    failed = before.index[np.fmin(before["p_value"], of_genes) * n_tests < 1 - level]
    if len(failed):
        warn(
            f"The target already departs from its references before treatment, in {failed.tolist()}. "
            "Later effects may not be the treatment's. Look for references that track it better."
        )
