"""Treatment effects: their values, error rates and stored form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from experiments import KEYS, effect, experiment, sequenced, treat
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import sc_wasserstein as sw
from sc_wasserstein._store.effects import read_effect
from sc_wasserstein._store.stored_prediction import StoredPrediction

#: For tests of the genes, which depend on the weights and not on the plans.
QUICK = {"method": "gaussian", "max_cells": 40}


@pytest.fixture(scope="module")
def counts():
    return sw.datasets.simulated_response(n_groups=3, n_cells=40, n_genes=30)


def test_gene_effects_are_differences_in_differences():
    adata = experiment()
    adata.X[treat(adata, 1), 0] += 3
    result = effect(adata)
    means, genes = adata.X.reshape(4, 48, 5).mean(axis=1), result["genes"]
    assert_allclose(genes["effect"], [-1, 1, 1, -1] @ means, atol=1e-6)
    assert genes.loc[genes["q_value"] < 0.01, "gene"].tolist() == ["0"]
    assert genes["low"][0] < 3 < genes["high"][0]
    assert result["populations"]["low"][0] > 0


def test_donors_across_populations_give_the_paired_t_test():
    adata = experiment(well_noise=0.5)
    per_donor = np.tensordot([-1, 1, 1, -1], adata.X.reshape(4, 12, 4, 5).mean(axis=1), 1)
    genes, test = effect(adata, replicate_key="donor")["genes"], stats.ttest_1samp(per_donor, 0)
    # The allowance for skew adds a little, even to normal samples.
    assert_allclose(genes["p_value"], test.pvalue, rtol=0.05)
    assert_allclose(genes[["low", "high"]].T, test.confidence_interval(), atol=0.1)


@pytest.mark.parametrize(
    ("well_noise", "n_wells", "key", "least", "most"),
    [
        (0, 4, None, 0.935, 0.965),
        (0.5, 4, "well", 0.935, 0.97),
        (0.5, 24, "well", 0.935, 0.965),
        (0.5, 4, None, 0, 0.8),
    ],
)
def test_gene_intervals_cover_null_data_if_replicates_are_named(well_noise, n_wells, key, least, most):
    adata = experiment(n_genes=2000, n_wells=n_wells, well_noise=well_noise)
    genes = effect(adata, replicate_key=key, **QUICK)["genes"]
    assert least < ((genes["low"] < 0) & (genes["high"] > 0)).mean() < most


@pytest.mark.parametrize(
    ("depths", "fold"), [((300, 365, 365, 300), 1), ((300, 900, 300, 300), 1), ((900, 900, 300, 300), 4)]
)
def test_depth_is_not_an_effect(depths, fold):
    genes = effect(sequenced(depths, 2000, fold), **QUICK)["genes"]
    assert (genes["p_value"] < 0.05).mean() < 0.1


def test_the_counterfactual_does_not_depend_on_the_targets_later_depth():
    shallow = sequenced((900, 300, 900, 900), 50)
    deep = shallow.copy()
    deep.X[treat(deep, 1)] = deep.X[:50]
    assert_allclose(*(sw.tl.treatment_effect(adata, target=0, **KEYS).X for adata in (shallow, deep)))


def test_a_reference_without_replicates_is_left_out_and_named(counts):
    adata, options = counts.copy(), {"target": "g0", "replicate_key": "well"}
    adata.obs["well"] = np.arange(adata.n_obs) % 3 * (adata.obs["group"] != "g1")
    with pytest.warns(sw.DataWarning, match="of 'g1' .* left out"):
        genes = effect(adata, **options)["genes"]
    assert_allclose(genes["effect"], effect(adata, reference="g2", **options)["genes"]["effect"], atol=0.01)
    with pytest.raises(ValueError, match="come from one 'well'"):
        effect(adata, reference="g1", **options)


def test_the_population_test_sees_a_change_in_spread_alone():
    adata = experiment(n_cells=120, n_genes=3)
    treated = adata.X[treat(adata, 1)]
    adata.X[treat(adata, 1)] += 2 * (treated - treated.mean(axis=0))
    result = effect(adata)
    assert result["populations"]["p_value"][0] < 0.01
    assert result["genes"]["q_value"].min() > 0.05


def test_a_pre_treatment_period_is_checked():
    adata = experiment(n_times=4)
    adata.X[treat(adata, 2)] += 2
    result = sw.tl.treatment_effect(adata, target=0, treated_from=2, **KEYS)
    populations = result.uns["treatment_effect"]["populations"]
    assert populations["period"].tolist() == ["pre", "post", "post"]
    assert (populations["p_value"] < 0.01).tolist() == [False, True, True]
    assert set(adata.obs.loc[result.obs["source_cell"], "condition"]) == {1}
    with pytest.warns(sw.DataWarning, match=r"before treatment, in \['2'\]"):
        effect(adata, treated_from=3)


def test_one_gene_that_departs_before_treatment_is_noticed():
    adata = experiment(n_times=3, n_genes=30)
    adata.X[treat(adata, 1), 0] += 2.5
    adata.X[:, 0] /= 100  # too faint to move the population
    with pytest.warns(sw.DataWarning, match=r"before treatment, in \['1'\]"):
        record = effect(adata, treated_from=2)
    assert record["populations"]["p_value"][0] > 0.05


def test_silent_genes_have_no_effect_and_counterfactuals_are_not_negative(counts):
    adata = counts.copy()
    adata.X = sparse.csr_matrix(adata.X.multiply(np.arange(30) > 0))
    genes = effect(adata, target="g0")["genes"]
    assert genes.loc[0, ["effect", "low", "high", "p_value"]].tolist() == [0, 0, 0, 1]
    assert genes["counterfactual"].min() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"treated_from": 0}, "no state after the baseline 0. Available: 1"),
        ({"replicate_key": "group"}, "come from one 'group'"),
        ({"replicate_key": "patchy"}, "12 cells of 0 in 0 have no 'patchy'"),
    ],
)
def test_mistakes_are_explained(options, message):
    adata = experiment()
    adata.obs["patchy"] = adata.obs["donor"].where(adata.obs["donor"] > 0)
    with pytest.raises(ValueError, match=message):
        effect(adata, **options)


def populations_of(values):
    """The target before and after, then each reference before and after."""
    group, state = np.divmod(np.repeat(np.arange(len(values)), [len(cells) for cells in values]), 2)
    return AnnData(
        np.vstack(values), obs=pd.DataFrame({"group": group, "condition": state}).rename(index=str)
    )


def drifting(drift, n_references=4, n_genes=400, seed=0):
    """Groups with their own baselines, whose changes differ by `drift` with no treatment."""
    rng, values = np.random.default_rng(seed), []
    for _ in range(1 + n_references):
        baseline = rng.normal(0, rng.uniform(0.3, 1.5), n_genes)
        values += [rng.normal(mean, size=(40, n_genes)) for mean in (baseline, rng.normal(baseline, drift))]
    return populations_of(values)


@pytest.mark.parametrize("sign", [1, -1], ids=["rarely on", "rarely off"])
@pytest.mark.parametrize("sizes", [(300, 20, 300, 300), (300, 300, 20, 300), (300, 20, 300, 20)])
def test_genes_that_a_small_population_happens_to_miss_are_not_effects(sizes, sign):
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.01, 0.4, 500)
    adata = populations_of([sign * np.log1p(rng.poisson(rates, (size, 500))) for size in sizes])
    genes = effect(adata, transform=None, **QUICK)["genes"]
    assert genes["q_value"].min() > 0.05
    assert 0.005 < (genes["p_value"] < 0.05).mean() < 0.07
    assert genes.eval("low > 0 or high < 0").equals(genes["p_value"] < 0.05)


def test_a_sparse_gene_that_is_switched_off_is_found():
    rng = np.random.default_rng(0)
    adata = populations_of([np.log1p(rng.poisson(0.5, (size, 100))) for size in (300, 60, 300, 300)])
    adata.X[treat(adata, 1), 0] = 0
    assert effect(adata, transform=None, **QUICK)["genes"].query("q_value < 0.01")["gene"].tolist() == ["0"]


@pytest.mark.parametrize(
    ("drift", "n_references"),
    [(0, 4), (1, 2), (1, 4), pytest.param(np.arange(400) % 10 == 0, 4, id="a tenth of the genes")],
)
def test_intervals_cover_the_disagreement_of_weighted_references(drift, n_references):
    result = sw.tl.treatment_effect(drifting(drift, n_references), target=0, **KEYS | QUICK)
    record = result.uns["treatment_effect"]
    genes = record["genes"]
    assert record["independent"] == "groups"
    assert 0.92 < genes.eval("low < 0 < high").mean() < 0.985
    assert genes.eval("low > 0 or high < 0").equals(genes["p_value"] < 0.05)
    assert (genes["q_value"] < 0.05).sum() <= 2
    assert record["populations"]["p_value"][0] > 0.05


def test_one_reference_cannot_show_disagreement():
    record = effect(drifting(1, n_references=1), **QUICK)
    assert record["independent"] == "cells"
    assert record["genes"].eval("low < 0 < high").mean() < 0.6


def test_with_few_genes_references_that_disagree_give_students_test():
    adata = drifting(30, n_references=5, n_genes=2)
    changes = np.diff(adata.X.reshape(6, 2, 40, 2).mean(axis=2), axis=1)[:, 0]
    expected = stats.ttest_ind(changes[:1], changes[1:]).pvalue
    assert_allclose(effect(adata, method="mean_shift")["genes"]["p_value"], expected, atol=0.1)


@pytest.mark.parametrize("n_references", [2, 4])
def test_an_effect_is_found_among_references_that_agree(n_references):
    adata = drifting(0, n_references)
    adata.X[treat(adata, 1), :20] += 2.5
    record = effect(adata, **QUICK)
    assert (record["genes"]["q_value"][:20] < 0.05).all()
    assert record["populations"]["p_value"][0] < 0.05


def test_the_table_shows_symbols_and_only_genes(counts):
    adata = counts.copy()
    adata.var["symbol"] = ["A", "A", *(f"S{number}" for number in range(28))]
    adata.var["feature_types"] = ["Gene Expression"] * 29 + ["Antibody Capture"]
    genes = effect(adata, target="g0", gene_symbols="symbol", random_state=None, **QUICK)["genes"]
    assert genes["gene"].tolist() == adata.var["symbol"].tolist()[:29]


def test_a_result_survives_saving(tmp_path):
    result = sw.tl.treatment_effect(experiment(), target=0, replicate_key="well", **KEYS | QUICK)
    result.write_h5ad(tmp_path / "effect.h5ad")
    saved, record = read_effect(read_h5ad(tmp_path / "effect.h5ad")), read_effect(result)
    assert (saved["independent"], saved["params"]) == ("replicates", record["params"])
    assert_frame_equal(saved["genes"], record["genes"], check_dtype=False)


def test_format_1_opens_whole():
    result = read_h5ad(Path(__file__).parents[1] / "stored/format_1/treatment_effect.h5ad")
    stored, record = result.uns["treatment_effect"], read_effect(result)
    today = read_effect(sw.tl.treatment_effect(experiment(), target=0, **KEYS | QUICK))
    assert (record.keys(), record["params"]) == (today.keys(), today["params"])
    assert (record["format_version"], record["independent"]) == (3, "cells")
    for name in ("genes", "populations"):
        assert_frame_equal(record[name], stored[name])
        assert record[name].columns.tolist() == today[name].columns.tolist()
    sw.pl.gene_effects(result, show=False)
    sw.pl.population_effects(result, show=False)


def test_a_shallow_reference_without_weight_costs_no_molecules():
    rng = np.random.default_rng(0)
    rates, unlike = rng.lognormal(1, 1, (2, 60))
    states = [rates] * 6 + [unlike / 10, unlike[::-1] / 10]
    adata = populations_of([rng.poisson(rate, (60, 60)) for rate in states])
    result = sw.tl.treatment_effect(adata, target=0, **KEYS | QUICK)
    assert StoredPrediction.read(result).weights()["3"] == 0
    observed = result.uns["treatment_effect"]["genes"]["observed"]
    assert_allclose(observed, effect(adata, reference=[1, 2], **QUICK)["genes"]["observed"], atol=0.05)


def test_corrected_counts_are_thinned_like_whole_ones():
    adata = sequenced([400, 400, 400, 150], 200)
    adata.X = adata.X * np.random.default_rng(0).uniform(0.9, 1, adata.shape)
    assert (effect(adata, units="counts")["genes"]["q_value"] < 0.05).sum() <= 1


@pytest.mark.parametrize("planted", [0, 2])
def test_a_reference_with_another_mix_of_types_gives_no_false_effect(planted):
    rng = np.random.default_rng(0)
    group, time, cell = np.indices((2, 2, 200)).reshape(3, -1)
    kind = (cell < np.where(group == 0, 20, 130)).astype(int)
    markers = np.kron(np.eye(2), np.ones(10))[kind]
    common = np.ones((800, 20))
    common[(group == 0) & (time == 1), 0] += planted
    rates = np.c_[common, 0.05 + 4 * markers, 0.05 + 2 * markers * time[:, None]]
    obs = pd.DataFrame({"group": group, "condition": time}).rename(index=str)
    genes = effect(AnnData(np.log1p(rng.poisson(rates)), obs=obs), max_cells=100)["genes"]
    assert list(np.flatnonzero(genes["q_value"] < 0.01)) == ([0] if planted else [])


def test_several_targets_are_refused(counts):
    with pytest.raises(ValueError, match="one target at a time"):
        effect(counts, target=np.array(["g0", "g1"]))
