"""Cross-validation and treatment effects."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from experiments import KEYS, effect, experiment, sequenced, treat
from pandas.testing import assert_frame_equal

import sc_wasserstein as sw
from sc_wasserstein.trends.prediction.predict import predict_each


@pytest.fixture(scope="module")
def counts():
    return sw.datasets.simulated_response(n_groups=3, n_cells=40, n_genes=30)


@pytest.fixture(scope="module")
def table(counts):
    return sw.tl.cross_validate(counts, **KEYS)


def test_validation_shows_the_prediction_beside_its_rivals(table):
    assert len(table) == 3 * 6
    means = table.groupby("method").mean(numeric_only=True).drop("real halves")
    assert means["energy_distance"].idxmin() == "parallel trends"
    assert means["energy_distance"].idxmax() == "no change"
    assert means.loc["no change", "r2_change"] == 0
    assert means.loc["parallel trends", "r2_change"] > 0.7


def test_a_fold_is_the_prediction_made_without_the_held_out_cells():
    adata = experiment(n_times=3)
    table = sw.tl.cross_validate(adata, **KEYS).set_index(["group", "state", "method"])
    predicted = sw.tl.parallel_trends(adata[~treat(adata, 1)], target=0, **KEYS)
    expected = sw.trends.energy_distance(predicted.X[48:], adata.X[treat(adata, 2)])
    assert table.loc[(0, 2, "parallel trends"), "energy_distance"] == pytest.approx(expected, abs=1e-5)


def test_validation_names_the_groups_it_cannot_use(counts):
    with pytest.warns(sw.DataWarning, match="'g2' has 0 in 'stim'"):
        table = sw.tl.cross_validate(counts[:200], **KEYS)
    assert_frame_equal(table, sw.tl.cross_validate(counts, groups=["g0", "g1"], **KEYS))
    with pytest.raises(ValueError, match=r"pass target=\['g0'\]"):
        sw.tl.cross_validate(counts, groups=["g0"], **KEYS)


def test_some_groups_are_held_out_and_all_are_learned_from(counts, table):
    expected = table[table["group"] == "g1"].reset_index(drop=True)
    assert_frame_equal(sw.tl.cross_validate(counts, target="g1", **KEYS), expected)


def test_a_cluster_and_a_backed_file_give_the_same_tables(counts, table, client, tmp_path):
    counts.copy().write_h5ad(tmp_path / "cells.h5ad")
    backed = read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_frame_equal(sw.tl.cross_validate(backed, client=client, **KEYS), table)
    there, here = effect(backed, target="g0", client=client), effect(counts, target="g0")
    for name in ("genes", "populations"):
        assert_frame_equal(there[name], here[name])
    backed.file.close()


@pytest.mark.parametrize("tool", [sw.tl.cross_validate, lambda adata, **keys: effect(adata, **keys)])
def test_both_tools_check_their_input(tool):
    adata = experiment()
    with pytest.raises(ValueError, match="Available: 'group'"):
        tool(adata, **KEYS | {"group_key": "gruop"})
    with pytest.warns(sw.DataWarning, match="Tiny groups"):
        tool(adata[43:], **KEYS)
    adata.X[treat(adata, 1), 0] = np.inf
    with pytest.raises(ValueError, match="48 cells have NaN or infinite"):
        tool(adata, **KEYS)


def test_folds_start_from_whole_baselines_and_are_compared_at_one_depth(monkeypatch):
    adata, starts = sequenced((900, 300, 900, 900), 100), []

    def recording(target, *args):
        starts.append(target.values.nnz)
        return predict_each(target, *args)

    monkeypatch.setattr("sc_wasserstein.trends.validation.predict_each", recording)
    table = sw.tl.cross_validate(adata, **KEYS)
    assert starts[0] == np.count_nonzero(adata.X[:100])
    assert table.query("group == 0")["energy_distance"].max() < 0.2


def test_both_tools_can_take_counts_as_given():
    adata = sequenced((300, 600, 300, 300), 30)
    assert effect(adata, transform=None)["genes"]["effect"].sum() == pytest.approx(300, rel=0.1)
    assert sw.tl.cross_validate(adata, transform=None, **KEYS)["energy_distance"][0] > 10


def test_the_weighted_shift_uses_the_predictions_weights():
    rng, (group, state, _) = np.random.default_rng(0), np.indices((4, 2, 30)).reshape(3, -1)
    values = rng.normal(rng.normal(size=(4, 2, 6))[group, state])
    adata = AnnData(values, obs=pd.DataFrame({"group": group, "condition": state}).rename(index=str))
    weights = sw.tl.parallel_trends(adata, target=0, **KEYS).uns["parallel_trends"]["weights"]["weight"]
    truth, *changes = np.diff(values.reshape(4, 2, 30, 6).mean(axis=2), axis=1)[:, 0]
    table = sw.tl.cross_validate(adata, **KEYS).set_index(["group", "method"])
    expected = 1 - np.sum((truth - weights.to_numpy() @ changes) ** 2) / np.sum(truth**2)
    assert table.loc[(0, "weighted shift"), "r2_change"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("batch_key", [None, "donor"])
def test_every_state_of_a_counterfactual_lies_on_the_stored_axes(batch_key):
    result = sw.tl.treatment_effect(experiment(n_times=4), target=0, batch_key=batch_key, **KEYS)
    projected = (result.X - result.var["trends_centre"].to_numpy()) @ result.varm["trends_loadings"]
    np.testing.assert_allclose(projected, result.obsm["X_trends"], atol=1e-4)
