"""Accuracy and cost of parallel trends. Name the parts to run, for example `baselines ablation`.

The prepared .h5ad files are read from the folder in the environment variable SC_WASSERSTEIN_DATA.
"""

import argparse
import os
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from sklearn.decomposition import PCA

import sc_wasserstein as sw
from sc_wasserstein.trends import METHODS, Population, Recipe, geodesic, predict, project, score

TASKS = {
    "Kang by cell type": ("kang2018", "cell_type", ["ctrl", "stim"]),
    "Kang by donor": ("kang2018", "donor", ["ctrl", "stim"]),
    "Zhao by patient": ("zhao2021", "patient", ["ctrl", "panobinostat"]),
}
SHOWN = ["energy_distance", "covariance_error"]


def read(name):
    if "SC_WASSERSTEIN_DATA" not in os.environ:
        raise SystemExit("Set SC_WASSERSTEIN_DATA to the folder that holds the prepared .h5ad files.")
    return sc.read_h5ad(Path(os.environ["SC_WASSERSTEIN_DATA"], f"{name}.h5ad"))


@cache
def prepared(task):
    """Log-normalised, on at most 2,000 variable genes, in the groups with 20 cells in both conditions."""
    name, key, order = TASKS[task]
    adata = read(name)
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    if adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    large = (pd.crosstab(adata.obs[key], adata.obs["condition"])[order] >= 20).all(axis=1)
    return adata[adata.obs[key].map(large).astype(bool)].copy()


def held_out(predictors):
    """Each predictor's mean scores over the held-out groups of each task."""
    rows = []
    for task, (_, key, order) in TASKS.items():
        adata = prepared(task)
        cells = adata.obs.groupby([key, "condition"], observed=True).indices
        courses = [[Population(adata.X[cells[g, state]]) for state in order] for g in adata.obs[key].unique()]
        for own in courses:
            others = [course for course in courses if course is not own]
            for name, predictor in predictors.items():
                rows.append({"task": task, "method": name, **score(predictor(own[0], others), *own)})
    return pd.DataFrame(rows).groupby(["task", "method"], sort=False).mean()


def with_recipe(recipe, target, references):
    return predict(target, references, recipe).states[0]


def pooled(target, references, plans):
    """All references as one: its mean change, or its change carried along plans without projection."""
    own = target.values.toarray()
    before, after = (
        np.vstack([p.values.toarray() for p in state]) for state in zip(*references, strict=True)
    )
    if not plans:
        return Population(own + after.mean(axis=0) - before.mean(axis=0))
    pca = PCA(30, random_state=0).fit(np.vstack([own, before, after]))
    own_at, before_at, after_at = map(pca.transform, (own, before, after))
    change = geodesic(before_at, after_at).destinations() @ after - before
    return Population(own + geodesic(before_at, own_at).origins() @ change)


def baselines():
    """Every method beside what one would do without the package."""
    methods = {name: partial(with_recipe, recipe) for name, recipe in METHODS.items()}
    others = {
        "pooled plans": partial(pooled, plans=True),
        "pooled mean shift": partial(pooled, plans=False),
        "no change": lambda target, _: target,
    }
    return held_out(methods | others)


def ablation():
    """The default with one part taken out at a time."""
    recipes = {
        "default": Recipe(),
        "no plans": Recipe("shift"),
        "no projection": Recipe(projection=False),
        "no weights": Recipe(weighted=False),
        "no per-gene step": Recipe(quantiles=False),
        "no persistence": Recipe(persistence=False),
        "no correlations": Recipe(correlations=False),
    }
    return held_out({name: partial(with_recipe, recipe) for name, recipe in recipes.items()})[SHOWN]


def large():
    """The path for large data, forced by a small `max_cells`, against the path that uses every cell."""
    errors = {}
    for task, (_, key, order) in TASKS.items():
        adata, call = prepared(task), {"group_key": key, "condition_key": "condition", "order": order}
        cells = adata.obs.groupby([key, "condition"], observed=True).indices
        for group in adata.obs[key].unique():
            observed = [Population(adata.X[cells[group, state]]) for state in order]
            for max_cells in (1000, 100, 50):
                predicted = sw.tl.parallel_trends(adata, target=group, max_cells=max_cells, **call)
                errors[task, max_cells, group] = score(Population(predicted.X), *observed)
    return (
        pd.DataFrame(errors)
        .T.groupby(level=[0, 1], sort=False)
        .mean()
        .rename_axis(["task", "max_cells"])[SHOWN]
    )


def placebo():
    """Effects where no treatment differs: between Stumpf's two lines, and between halves of one line."""
    adata = read("stumpf2017")
    halves = adata[adata.obs["cell_line"] == "E14"].copy()
    halves.obs["cell_line"] = np.where(halves.obs.groupby("time").cumcount() % 2, "half", "other half")
    tables = {}
    for name, data, target in (("R1 from E14", adata, "R1"), ("half of E14 from the rest", halves, "half")):
        result = sw.tl.treatment_effect(data, group_key="cell_line", target=target, condition_key="time")
        effect = result.uns["treatment_effect"]
        genes = (effect["genes"].set_index("state")[["p_value", "q_value"]] < 0.05).groupby("state").mean()
        shares = genes.set_axis(["genes with p < 0.05", "genes with q < 0.05"], axis=1)
        tables[name] = effect["populations"].set_index("state")[["energy_distance", "p_value"]].join(shares)
    return pd.concat(tables)


def null_experiment(rng, design, n_replicates, n_cells=60, n_genes=100):
    """Two groups with different baselines and one trend. Replicates add noise that their cells share."""
    factors, trend, baselines = rng.normal(0, 0.7, (3, n_genes)), rng.normal(size=n_genes), {}
    shared = rng.normal(0, 0.3, (2, n_replicates, n_genes))
    values, labels, replicates = [], [], np.arange(n_cells) % n_replicates
    for group, state in np.ndindex(2, 2):
        mean = baselines.setdefault(group, rng.normal(size=n_genes)) + state * trend
        offsets = (
            rng.normal(0, 0.3 * (design != "cells"), shared[0].shape) + (design == "crossed") * shared[state]
        )
        noise = rng.normal(size=(n_cells, 3)) @ factors + rng.normal(size=(n_cells, n_genes))
        values.append(mean + offsets[replicates] + noise)
        labels += [
            (group, state, f"{r}" if design == "crossed" else f"{group}{state}{r}") for r in replicates
        ]
    obs = pd.DataFrame(labels, columns=["group", "time", "replicate"]).rename(index=str)
    return AnnData(np.vstack(values), obs=obs)


def coverage():
    """How often 95% intervals hold the true effect of zero, in 200 simulated experiments of each design."""
    designs = {
        "independent cells": ("cells", 1, None),
        "3 replicates in each population": ("nested", 3, "replicate"),
        "5 donors across populations": ("crossed", 5, "replicate"),
        "5 donors, replicate_key left out": ("crossed", 5, None),
    }
    rng, rows = np.random.default_rng(0), []
    for name, (design, n_replicates, key) in designs.items():
        for _ in range(200):
            adata = null_experiment(rng, design, n_replicates)
            result = sw.tl.treatment_effect(
                adata, group_key="group", target=0, condition_key="time", replicate_key=key
            )
            tables = {part: result.uns["treatment_effect"][part] for part in ("genes", "populations")}
            rows.append(
                {"design": name} | {k: ((t.low <= 0) & (t.high >= 0)).mean() for k, t in tables.items()}
            )
    return pd.DataFrame(rows).groupby("design", sort=False).mean()


def seconds(function, *args, **kwargs):
    wall, cpu = time.perf_counter(), time.process_time()
    function(*args, **kwargs)
    return {"seconds": time.perf_counter() - wall, "CPU seconds": time.process_time() - cpu}


def fold():
    """The time to predict each of Kang's cell types, warm."""
    adata = prepared("Kang by cell type")
    run = partial(
        sw.tl.parallel_trends, adata, group_key="cell_type", condition_key="condition", order=["ctrl", "stim"]
    )
    run(target="NK")
    return pd.DataFrame({group: seconds(run, target=group) for group in adata.obs["cell_type"].unique()}).T


def plans():
    """The time of plans and projections in 30 dimensions, and of a prediction, which samples its plans."""
    rng, rows = np.random.default_rng(0), {}
    geodesic(np.eye(2), np.eye(2))  # imports the solver
    for n_cells in (1000, 10_000):
        clouds = rng.gamma([[[1]], [[2]], [[4]]], size=(3, n_cells, 30))
        target, *reference = (Population(cloud, cloud) for cloud in clouds)
        rows[n_cells, "exact plan on all cells"] = seconds(geodesic, *clouds[:2])
        rows[n_cells, "one projection"] = seconds(project, *clouds[:2])
        rows[n_cells, "prediction from one reference"] = seconds(predict, target, [reference])
    return pd.DataFrame(rows).T.rename_axis(["cells a group", "task"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (baselines, ablation, large, placebo, coverage, fold, plans)}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:10} {part.__doc__}" for name, part in parts.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    warnings.simplefilter("ignore", sw.DataWarning)  # small groups are part of these data
    for name in parser.parse_args().parts:
        print(f"\n{parts[name].__doc__}\n{parts[name]().round(4).to_string()}", flush=True)
