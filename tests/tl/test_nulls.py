"""Real cells, split at random, in which there is nothing to find."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from experiments import effect, treat
from scipy import stats

import sc_wasserstein as sw


@pytest.fixture(scope="module")
def blood():
    """Log-normalised cells of ten types."""
    return sc.datasets.pbmc68k_reduced().raw.X[:, ::3]


def randomised(cells, size, n_references, seed):
    rows = np.random.default_rng(seed).integers(cells.shape[0], size=2 * (1 + n_references) * size)
    group, state = np.divmod(np.arange(len(rows)) // size, 2)
    return AnnData(cells[rows], obs=pd.DataFrame({"group": group, "condition": state}).rename(index=str))


@pytest.mark.parametrize("source", ["blood", "noise"])
@pytest.mark.parametrize(("size", "n_references"), [(40, 1), (40, 3), (400, 1), (400, 3), (1000, 1)])
def test_nothing_is_found_at_any_size(blood, source, size, n_references):
    cells = blood if source == "blood" else np.random.default_rng(0).normal(size=(20_000, 30))
    records = [effect(randomised(cells, size, n_references, seed)) for seed in range(6)]
    p_values = [record["populations"]["p_value"][0] for record in records]
    assert min(p_values) > 0.001
    assert stats.kstest(p_values, "uniform").pvalue > 0.001
    assert sum((record["genes"]["q_value"] < 0.05).sum() for record in records) <= 2


@pytest.mark.parametrize("responds", [True, False])
def test_a_group_that_does_not_respond_stands_out_among_those_that_do(blood, responds):
    adata, rng = randomised(blood, 200, 6, seed=0), np.random.default_rng(0)
    changes = rng.normal(rng.normal(0, 0.5, adata.n_vars), 0.1, (7, adata.n_vars))
    is_changed = (adata.obs["condition"] == 1) & (responds | ~treat(adata, 1))
    adata.X = adata.X.toarray() + changes[adata.obs["group"]] * is_changed.to_numpy()[:, None]
    assert (effect(adata)["populations"]["p_value"][0] > 0.01) == responds


def test_parallel_changes_in_spread_are_no_effect_however_the_baselines_differ():
    spreads = np.repeat([1, 2, 3, 4], 1000)[:, None]
    adata = randomised(np.random.default_rng(0).normal(size=(20_000, 5)), 1000, 1, seed=0)
    adata.X *= spreads
    assert effect(adata)["populations"]["p_value"][0] > 0.05


def test_the_energy_distance_is_that_between_the_cells():
    adata = randomised(np.random.default_rng(0).normal(0, 3, size=(20_000, 5)), 1000, 1, seed=0)
    untreated = adata.X[treat(adata, 1)]
    adata.X[treat(adata, 1), 0] += 5
    row = effect(adata)["populations"].iloc[0]
    expected = sw.trends.energy_distance(adata.X[treat(adata, 1)], untreated)
    assert row["energy_distance"] == pytest.approx(expected, rel=0.2)
    assert row["low"] < expected < row["high"]
