"""Distances between groups of cells, and their explanations."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import stats
from scipy.spatial.distance import cdist

import sc_wasserstein as sw
from sc_wasserstein import _workers
from sc_wasserstein.metric import groups


@pytest.fixture(scope="module")
def large(simulate):
    return sw.tl.singular_vectors(simulate([300, 60, 60]), copy=True)


@pytest.mark.parametrize("over", ["cells", "genes"])
def test_distances_do_not_grow_as_a_group_shrinks(large, over):
    adata = large.copy()
    parts = {f"{size} cells": size for size in (1, 2, 5, 10, 30)}
    labels = {"rest": 252, **parts, "few of another type": 10, "many of it": 50, "third type": 60}
    adata.obs["group"] = np.repeat(list(labels), list(labels.values()))
    table = sw.tl.group_distances(adata, groupby="group", over=over, random_state=None)
    far = table.loc["rest", "many of it"]
    assert table.loc["rest", list(parts)].max() < 0.02 * far
    assert table.loc["rest", "few of another type"] == pytest.approx(far, rel=0.1)
    assert table.loc["1 cells", "many of it"] > far / 2
    np.testing.assert_array_equal(table, table.T)
    assert not np.diag(table).any()


@pytest.mark.parametrize("over", ["cells", "genes"])
def test_distances_follow_the_make_up_of_samples(large, over):
    adata = large.copy()
    first, second = {"pure": 220, "a tenth": 54, "half": 26}, {"a tenth": 6, "half": 26, "other": 28}
    labels = [name for counts in (first, second) for name, n in counts.items() for _ in range(n)]
    adata.obs["sample"] = labels + [None] * 60
    distances = sw.tl.group_distances(adata, groupby="sample", over=over)["pure"]
    assert distances["a tenth"] < distances["half"] < distances["other"]


@pytest.mark.parametrize("over", ["cells", "genes"])
@pytest.mark.parametrize("size", [5, 20])
def test_random_groups_of_any_size_are_seldom_apart(size, over):
    adata = sw.tl.singular_vectors(sc.datasets.pbmc68k_reduced().raw.to_adata(), copy=True)
    adata.obs["random"] = np.random.default_rng(0).permutation(adata.n_obs) // size
    assert (sw.tl.group_distances(adata, groupby="random", over=over) > 0).mean(axis=None) < 0.007


def test_the_distance_between_two_gaussians_has_its_closed_form():
    rng, epsilon, variance = np.random.default_rng(0), groups.WIDTH, 0.02
    first, second = (stats.zscore(rng.normal(size=(n, 3))) * np.sqrt(variance) for n in (700, 900))
    clouds = [first, second + np.array([0.5, 0, 0])]
    found = groups.over_cells(clouds, _workers.Workers(2))
    assert found[0, 1] == pytest.approx(0.5**2 * epsilon / (epsilon + 4 * variance), rel=0.03)


def test_groups_of_one_cell_are_as_far_apart_as_their_cells():
    points = np.random.default_rng(0).normal(0, 0.3, (6, 4))
    found = groups.over_cells(list(points[:, None]), _workers.Workers(1))
    np.testing.assert_allclose(found, cdist(points, points, "sqeuclidean"), atol=1e-5)


def test_only_the_largest_groups_are_sampled():
    members = [np.arange(size) for size in (50_000, 30, 12_000, 2_000)]
    assert [len(group) for group in groups.sample_groups(members, 0)] == [8985, 30, 8985, 2000]


def test_an_explanation_moves_markers_to_markers(fitted):
    sw.tl.gene_modules(fitted)
    ends = {"source": "T/0", "target": "T/2", "groupby": "type"}
    table, owner = sw.tl.explain_distance(fitted, **ends), fitted.var["owner"]
    planted = (owner[table["source"]].to_numpy() == 0) & (owner[table["target"]].to_numpy() == 2)
    assert table["share"][planted].sum() > 0.9
    assert table["contribution"].is_monotonic_decreasing

    by_module = sw.tl.explain_distance(fitted, by="module", **ends)
    assert list(by_module.loc[0, ["source", "target"]]) == list(fitted.var["wsv_module"][["gene0", "gene16"]])
    assert by_module["contribution"].sum() == pytest.approx(table["contribution"].sum())
    assert by_module["source_change"][0] < 0 < by_module["target_change"][0]


def test_an_explanation_has_the_costs_of_gene_distances_when_genes_outnumber_bins(simulate):
    adata = sw.tl.singular_vectors(simulate([30, 30], n_genes=1100, n_markers=200, depth=3000), copy=True)
    ends = {"source": "T/0", "target": "T/1", "groupby": "type"}
    table, costs = sw.tl.explain_distance(adata, **ends), sw.get.gene_distances(adata)
    assert len(adata.uns["wsv"]["model"]["bins"]) < len(costs)
    expected = [costs.at[pair] for pair in zip(table["source"], table["target"], strict=True)]
    np.testing.assert_allclose(table["cost"], expected)

    subset = sw.tl.explain_distance(adata[:, ::2], **ends)
    assert subset["contribution"].sum() == pytest.approx(table["contribution"].sum(), rel=0.02)
    assert subset["source_change"].isna().equals(~subset["source"].isin(adata.var_names[::2]))


def test_each_move_has_its_genes_changes_in_expression(fitted):
    fitted.var["symbol"] = fitted.var_names.str.upper()
    table = sw.tl.explain_distance(fitted, source="T/0", target="T/2", groupby="type", gene_symbols="symbol")
    sc.pp.normalize_total(fitted)
    sc.pp.log1p(fitted)
    means = fitted.to_df().groupby(fitted.obs["type"], observed=True).mean().rename(columns=str.upper)
    change = means.loc["T/2"] - means.loc["T/0"]
    for end in ("source", "target"):
        np.testing.assert_allclose(table[f"{end}_change"], change[table[end]], atol=1e-5)


@pytest.mark.parametrize("target", ["cell1", "cell50"])
def test_no_gene_both_gives_and_receives(fitted, target):
    table = sw.tl.explain_distance(fitted, source="cell0", target=target)
    assert len(table)
    assert set(table["source"]).isdisjoint(table["target"])


def test_explanations_of_cells(fitted):
    members = list(fitted.obs_names[:40])
    pooled = sw.tl.explain_distance(fitted, source=members, target="cell89")
    fitted.obs["role"] = pd.Series(["first"] * 40 + [None] * 49 + ["last"], index=fitted.obs_names)
    pd.testing.assert_frame_equal(
        pooled, sw.tl.explain_distance(fitted, source="first", target="last", groupby="role")
    )
    assert sw.tl.explain_distance(fitted, source="cell3", target="cell3").empty
    with pytest.raises(ValueError, match="'T/0', 'T/1', 'T/2'"):
        sw.tl.explain_distance(fitted, source="T0", target="T/1", groupby="type")
    with pytest.raises(ValueError, match="pass groupby"):
        sw.tl.explain_distance(fitted, source="T/0", target="T/1")
    with pytest.raises(ValueError, match=r"sw\.tl\.gene_modules"):
        sw.tl.explain_distance(fitted, source="cell0", target="cell1", by="module")
