"""Compare a treated group with what it would have become untreated."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from .._read.annotation import gene_names, read_labels, require
from .._read.design import Design, as_written
from .._read.study import Study, read_studies
from .._report import warn
from .._store.effects import EffectParams, Independent, write_effect
from .._store.write_prediction import write_predictions
from .._workers import Workers
from ..trends import predict
from ..trends.inference.contrasts import Contrasts
from ..trends.inference.effects import Effect, estimate_effects
from ..trends.inference.mixes import cells_like_the_target
from ..trends.prediction.populations import Population, each
from ..trends.prediction.recipe import MAX_CELLS, N_STEPS, Recipe, recipe_for
from ..trends.prediction.weights import ReferenceWeights

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits


def treatment_effect(
    adata: AnnData,
    *,
    group_key: str,
    target: Any,
    condition_key: str,
    order: Sequence[Any] | None = None,
    reference: Any | Sequence[Any] | None = None,
    treated_from: Any = None,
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
    Counts are compared log-normalised, and thinned to the shallowest population that has weight.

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
    forecast, workers = recipe_for(method, n_steps, max_cells, random_state), Workers(n_jobs, client)
    recipe = forecast.unbiased()
    design = Design.read(adata, group_key, condition_key, order)
    target = design.group(target)
    design = design.for_target(target)
    names = gene_names(adata, gene_symbols)
    treated_from = design.order[1] if treated_from is None else as_written(treated_from)
    require(treated_from, design.order[1:], "state after the baseline")
    start = design.order.index(treated_from) - 1
    options: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "units": units, "transform": transform}
    ((study,),) = read_studies(
        adata, design, [target], reference, recipe=recipe, target_states=len(design.order), **options
    )
    if forecast.quantiles:
        study = _with_the_targets_mix(study, forecast, workers)
    replicates = None
    if replicate_key is not None:
        study, replicates = _with_replicates(adata, study, replicate_key)

    before = _estimate(study, slice(0, start + 1), replicates, recipe, level) if start else []
    after = _estimate(study, slice(start, None), replicates, recipe, level)
    periods = ["pre"] * len(before) + ["post"] * len(after)
    labels = pd.DataFrame({"state": [str(state) for state in design.order[1:]], "period": periods})
    genes, populations = _tabulate(before + after, labels, names[study.cells.is_gene])
    _check_pre_trend(genes, populations, level)

    untreated = [course[start:] for course in study.courses[1:]]
    prediction = predict(study.baseline(0, start).cells, untreated, recipe, workers=workers)
    result = write_predictions(adata, [(study, prediction)], method, recipe, Workers(n_jobs), baseline=start)
    params = EffectParams(level=level, replicate_key=replicate_key, gene_symbols=gene_symbols)
    write_effect(result, genes, populations, _independent(len(untreated), replicate_key), params)
    return result


def _with_the_targets_mix(study: Study, recipe: Recipe, workers: Workers) -> Study:
    target_rows, *reference_rows = study.rows
    kept = cells_like_the_target(study.baseline(0).cells, study.courses[1:], recipe, workers)
    rows = [list(map(np.take, course, chosen)) for course, chosen in zip(reference_rows, kept, strict=True)]
    return replace(study, rows=[target_rows, *rows])


def _estimate(
    study: Study,
    span: slice,
    replicates: list[list[np.ndarray]] | None,
    recipe: Recipe,
    level: float,
) -> list[Effect]:
    """Weigh the references as a prediction would, and compare the target with them over `span`."""
    references = [course[span] for course in study.courses[1:]]
    fitted = ReferenceWeights.fit(study.baseline(0, span.start).cells, references, recipe.weighted)
    courses = _at_one_depth(study, fitted.weights, span)
    labels = None if replicates is None else [course[span] for course in replicates]
    return estimate_effects(courses, Contrasts.of(fitted), labels, level, recipe.seed)


def _at_one_depth(study: Study, weights: np.ndarray, span: slice) -> list[list[Population]]:
    """With enough cells, a test finds any difference in depth: between states, or between groups.

    A reference without weight serves only as a placebo, so it must not cost the others their molecules.
    """
    compared = [0, *(1 + np.flatnonzero(weights))]
    courses = dict(zip(compared, study.at_one_depth(compared, span), strict=True))
    return [
        courses[group] if group in courses else study.at_one_depth([group, *compared], span)[0]
        for group in range(len(study.groups))
    ]


def _independent(n_references: int, replicate_key: str | None) -> Independent:
    if n_references > 1:
        return "groups"
    return "cells" if replicate_key is None else "replicates"


def _with_replicates(adata: AnnData, study: Study, key: str) -> tuple[Study, list[list[np.ndarray]]]:
    """The study without the references that cannot be resampled, and the replicate of each cell."""
    labels, single = read_labels(adata, key).cat.codes.to_numpy(), {}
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
    study = study.without(list(single))
    return study, each(labels.take, study.rows)


def _tabulate(
    effects: list[Effect], labels: pd.DataFrame, names: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of genes and of populations. `labels` has a row for each of `effects`."""
    from scipy.stats import false_discovery_control

    tables = [pd.DataFrame({"gene": names.to_numpy(), **effect.genes}) for effect in effects]
    genes = pd.concat(tables, keys=labels.index).droplevel(1)
    genes["q_value"] = np.concatenate([false_discovery_control(table["p_value"]) for table in tables])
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
