"""Several targets, screens, and the table of responses."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad, read_zarr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import sc_wasserstein as sw
from sc_wasserstein._store.response import response_table

KEYS = {"group_key": "group", "condition_key": "condition", "n_jobs": 1}


def dense(adata):
    return adata.to_df().to_numpy()


@pytest.fixture(scope="module")
def counts():
    return sw.datasets.simulated_response(n_groups=4, n_cells=40, n_genes=30)


@pytest.fixture(scope="module")
def both(counts):
    return sw.tl.parallel_trends(counts, target=["g2", "g0"], **KEYS)


@pytest.fixture(scope="module")
def screen():
    """Gene 0 rises under "up", nothing happens under "idle", and only group 0 has "private"."""
    rng = np.random.default_rng(0)
    labels = [(g, c) for g in range(3) for c in ("idle", "ctrl", "up")]
    labels[-1] = (0, "private")
    obs = pd.DataFrame(labels * 60, columns=["group", "condition"]).rename(index=str)
    obs["guide"] = obs["condition"] + "_guide"
    values = rng.normal(size=(len(obs), 40))
    values[:, 0] += 3 * (obs["condition"] == "up")
    return AnnData(values, obs=obs)


@pytest.mark.parametrize("change", ["nothing", "new sample", "scaled"])
def test_each_target_gets_what_a_call_without_its_later_cells_gives(counts, change):
    adata = counts.copy()
    is_later = (adata.obs["condition"] == "stim").to_numpy()
    if change == "scaled":
        adata.X = dense(adata) / dense(adata).sum(axis=1, keepdims=True) * 1e4
    if change == "new sample":
        adata = adata[~(is_later & (adata.obs["group"] == "g2"))].copy()
    with pytest.warns(sw.DataWarning, match="Left out") if change == "new sample" else nullcontext():
        together = sw.tl.parallel_trends(adata, target=["g2", "g0"], **KEYS)
        for target in ("g2", "g0"):
            hidden = (adata.obs["condition"] == "stim") & (adata.obs["group"] == target)
            alone = sw.tl.parallel_trends(adata[~hidden], target=target, **KEYS)
            part = together[together.obs["group"] == target]
            assert list(part.obs_names) == list(alone.obs_names)
            assert_array_equal(dense(part), dense(alone))
            assert_array_equal(part.obsm["X_trends"], alone.obsm["X_trends"])
            assert_array_equal(response_table(part, 0.9)["change"], response_table(alone, 0.9)["change"])


def test_a_screen_predicts_each_perturbation_that_a_reference_has(screen):
    predicted = sw.tl.parallel_trends(screen, target=0, control="ctrl", **KEYS)
    control = screen[(screen.obs["group"] == 0) & (screen.obs["condition"] == "ctrl")]
    assert list(predicted.obs["condition"]) == ["idle"] * 60 + ["up"] * 60
    assert list(predicted.obs["source_cell"]) == list(control.obs_names) * 2
    assert_allclose(predicted.X[:60], control.X, atol=0.15)
    assert_allclose(predicted.X[:60].mean(axis=0), control.X.mean(axis=0), atol=0.03)
    assert_allclose((predicted.X[60:] - control.X).mean(axis=0), 3 * np.eye(40)[0], atol=0.4)
    weights = predicted.uns["parallel_trends"]["weights"]
    assert list(weights.query("perturbation == 'up'").index) == ["1"]


def test_columns_of_the_old_state_say_so(screen):
    obs = sw.tl.parallel_trends(screen, target=0, control="ctrl", **KEYS).obs
    assert "guide" not in obs
    assert set(obs["source_guide"]) == {"ctrl_guide"}


def test_a_screen_is_validated_where_a_group_and_a_reference_have_the_perturbation(screen):
    table = sw.tl.cross_validate(screen, control="ctrl", **KEYS).set_index(["group", "state", "method"])
    pairs = table.index.droplevel("method").unique()
    assert list(pairs) == [(0, "idle"), (0, "up"), (1, "idle"), (1, "up"), (2, "idle")]
    assert table.loc[(0, "up", "parallel trends"), "r2_change"] > 0.8


def test_the_change_is_that_of_the_returned_cells(counts, both):
    table = sw.get.response(both).query("group == 'g0'")
    assert list(table.columns) == ["group", "state", "gene", "change", "low", "high"]
    depth = both.uns["parallel_trends"]["depth"]
    cells = (dense(counts[:40]), dense(both[both.obs["group"] == "g0"]))
    before, after = (np.log1p(depth * x / x.sum(axis=1, keepdims=True)).mean(axis=0) for x in cells)
    assert_allclose(table["change"], after - before, atol=1e-5)


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("reference", [[1], [1, 2], None])
def test_intervals_hold_what_an_experiment_measures(level, reference):
    rng, (group, state, _) = np.random.default_rng(0), np.indices((6, 2, 30)).reshape(3, -1)
    changes = rng.normal(size=400) * (rng.random(400) < 0.2) * rng.normal(1, 0.4, (6, 400))
    values = rng.normal(state[:, None] * changes[group], np.linspace(0.3, 2, 400))
    adata = AnnData(values, obs=pd.DataFrame({"group": group, "condition": state}).rename(index=str))
    table = sw.get.response(sw.tl.parallel_trends(adata, target=0, reference=reference, **KEYS), level=level)
    truth = values[30:60].mean(axis=0) - values[:30].mean(axis=0)
    assert ((table["low"] < truth) & (truth < table["high"])).mean() == pytest.approx(
        level, abs=0.1 if reference == [1] else 0.07
    )
    assert (table["group"][0], table["state"][0]) == (0, 1)


def test_a_level_is_a_share(both):
    with pytest.raises(ValueError, match="between 0 and 1"):
        sw.get.response(both, level=90)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_the_table_outlasts_saving_and_subsetting(both, tmp_path):
    table, saved = sw.get.response(both), both.copy()
    saved.var["symbol"] = ["A", "B"] * 15
    saved.write_h5ad(tmp_path / "predicted.h5ad")
    saved.write_zarr(tmp_path / "predicted.zarr")
    for again in (read_h5ad(tmp_path / "predicted.h5ad"), read_zarr(tmp_path / "predicted.zarr")):
        assert_frame_equal(sw.get.response(again), table, check_dtype=False)
    part = sw.get.response(saved[saved.obs["group"] == "g0", [3, 1]], gene_symbols="symbol")
    assert list(part["gene"]) == ["B", "B"]
    assert_array_equal(part["low"], table["low"][[33, 31]])
