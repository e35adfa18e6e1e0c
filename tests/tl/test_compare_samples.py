"""`tl.compare_samples` and its tables, on cohorts whose answer is known."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from cohorts import DESIGN, SHIFTED, cohort, found, samples_of
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist

import sc_wasserstein as sw

LABELLED = {"use_rep": "X_true", "groupby": "type"}


def fitted(adata):
    sw.tl.singular_vectors(adata, batch_key="sample", dense=False)
    return adata


def compared(adata, **options):
    adata = adata.copy()
    sw.tl.compare_samples(adata, **DESIGN | options)
    return adata


@pytest.fixture(scope="module")
def fit():
    """Type B is depleted, and type C shifts so far that it would pass for another."""
    return fitted(cohort(mass={"B": 0.25}, shift={"C": 6}))


@pytest.fixture(scope="module")
def result(fit):
    return compared(fit, batch_key="run")


def genes_of(adata, group):
    table = sw.get.gene_shifts(adata)
    return table[table["group"] == group].set_index("gene")


@pytest.mark.parametrize("options", [{}, {"groupby": "type"}, {"use_rep": "X_true"}, LABELLED])
def test_a_depleted_type_is_told_from_a_shifted_one(fit, options):
    adata = compared(fit, **options)
    abundance, shift = found(adata, "abundance"), found(adata, "shift")
    assert min(abundance["B"], shift["C"]) > 0.9
    assert max(abundance.drop("B").mean(), shift.drop("C").mean()) < 0.08
    assert adata.obs.loc[adata.obs["type"] == "B", "wsv_abundance"].median() == pytest.approx(-2, abs=0.5)
    assert adata.uns["wsv_samples"]["p_value"] < 1e-4


def test_a_type_that_only_the_ill_have_is_abundance_however_rare():
    adata = cohort(samples_of(16, n_cells=200), shift=dict.fromkeys("ABCD", 3))
    adata = compared(fitted(adata[(adata.obs["type"] != "rare") | (adata.obs["status"] == "ill")].copy()))
    assert (adata.obs["type"] == "rare").mean() < 0.02
    assert found(adata, "abundance")["rare"] > 0.9
    assert found(adata, "abundance").drop("rare").max() < 0.15
    assert adata.obs.loc[adata.obs["type"] == "rare", "wsv_abundance"].median() > 1.5


@pytest.mark.parametrize("options", [{}, {"use_rep": "X_true"}])
def test_a_type_that_replaces_its_kin_is_abundance(options):
    adata = cohort(samples_of(12, n_cells=400))
    kin = np.flatnonzero(adata.obs["type"] == "B")
    adata.obsm["X_true"][kin] -= 0.5 * np.subtract(*(_centre(adata, name) for name in "BA"))
    is_rarer = adata.obs["type"] == np.where(adata.obs["status"] == "ill", "A", "B")
    adata = adata[~is_rarer | (np.arange(adata.n_obs) % 10 == 0)].copy()
    adata = compared(adata if options else fitted(adata), **options)
    effects = adata.obs.groupby("type", observed=True)["wsv_abundance"].median()
    assert_allclose(effects[["A", "B"]], [-3.3, 3.3], atol=0.7)


def _centre(adata, name):
    return adata.obsm["X_true"][(adata.obs["type"] == name).to_numpy()].mean(axis=0)


def test_plain_shares_fall_when_another_type_grows_and_effects_do_not():
    table = sw.get.abundance(compared(cohort(mass={"A": 10}), **LABELLED)).set_index("group")
    assert_allclose(table.loc[["A", "B", "C", "D"], "effect"], np.log2([10, 1, 1, 1]), atol=0.5)
    assert_allclose(table["effect"] - table["share_change"], np.log2(3.7), atol=0.3)


def test_states_are_nested_and_named_by_their_markers(result):
    scales, table = result.obsm["wsv_shared_states"], sw.get.abundance(result).set_index("group")
    assert set(scales.astype(str).to_numpy().ravel()) == set(table.index)
    assert set(result.obs["wsv_shared_state"]) == set(table.index[table["is_main"]])
    for coarse, fine in zip(scales.columns, scales.columns[1:], strict=False):
        pairs = scales[[fine, coarse]].astype(str).drop_duplicates().to_numpy()
        assert all(inner == outer or table.loc[inner, "within"] == outer for inner, outer in pairs)
    for name, types in result.obs.groupby("wsv_shared_state", observed=True)["type"]:
        marker = int(name.split(", ")[0].split(": g")[1])
        assert ["A", "B", "C", "D", "rare"][marker // 12] == types.mode()[0]


def test_the_shifted_genes_are_found_with_their_fold_change(fit):
    adata = compared(fit, groupby="type")
    genes = genes_of(adata, "C")
    assert (genes.loc[SHIFTED, "q_value"] < 1e-4).all()
    assert_allclose(genes.loc[SHIFTED, "effect"], np.log2(6), atol=0.4)
    assert (genes.drop(SHIFTED)["q_value"] < 0.05).sum() <= 2
    table = sw.get.gene_shifts(adata).dropna()
    assert_array_equal((table["low"] > 0) | (table["high"] < 0), table["p_value"] < 0.05)


def test_the_map_separates_the_conditions_without_seeing_them(fit, result):
    blind = fit.copy()
    sw.tl.compare_samples(blind, sample_key="sample", batch_key="run")
    samples = sw.get.samples(result)
    assert_array_equal(samples.obsp["wsv"], sw.get.samples(blind).obsp["wsv"])
    assert_allclose(cdist(samples.obsm["X_wsv"], samples.obsm["X_wsv"]), samples.obsp["wsv"], atol=1e-6)
    status = samples.obs["status"].to_numpy()
    assert_array_equal(status[samples.obsp["wsv"].argsort(axis=1)[:, 1]], status)
    assert list(samples.obs.columns) == ["sample", "status", "donor", "run", "age", "wsv_n_cells"]
    assert_allclose(samples[:, samples.var["is_main"]].X.sum(axis=1), 1)
    assert "wsv_shift" not in blind.obs
    with pytest.raises(ValueError, match="No condition was tested"):
        sw.get.abundance(blind)


@pytest.mark.parametrize(("n_samples", "n_deals"), [(6, 10), (40, 25)])
def test_shuffled_statuses_reject_at_the_level(n_samples, n_deals):
    sizes = np.random.default_rng(0).integers(20, 120, n_samples)
    adata, rng = cohort(samples_of(n_samples, n_cells=sizes), donor_sd=0.2), np.random.default_rng(0)
    rates = []
    for _ in range(n_deals):
        statuses = dict(
            zip(
                adata.obs["sample"].unique(),
                rng.permutation(["healthy", "ill"] * (n_samples // 2)),
                strict=True,
            )
        )
        adata.obs["status"] = adata.obs["sample"].map(statuses)
        sw.tl.compare_samples(adata, **DESIGN, **LABELLED)
        table, genes = sw.get.abundance(adata), sw.get.gene_shifts(adata)
        tests = (
            table["p_value"],
            table["shift_p_value"],
            genes["p_value"],
            adata.uns["wsv_samples"]["p_value"],
        )
        rates.append([np.mean(p < 0.1) for p in tests])
    assert np.mean(rates, axis=0).max() <= 0.2
    assert 0.06 < np.mean(rates, axis=0)[2] < 0.13


def test_depth_and_small_samples_are_no_effect():
    samples = samples_of(20, paired=True, n_cells=np.tile([200, 30], 10))
    with pytest.warns(sw.DataWarning, match=r"cases have 0\.\d+ times as many genes"):
        adata = compared(fitted(cohort(samples, depth=0.4)), donor_key="donor", groupby="type")
    assert adata.uns["wsv_samples"]["p_value"] > 0.05
    assert (sw.get.gene_shifts(adata)["q_value"] < 0.05).sum() <= 2


def test_pairs_see_past_the_differences_between_donors():
    adata = cohort(samples_of(12, paired=True), shift={"A": 1.7}, donor_sd=0.5)
    paired, unpaired = (genes_of(compared(adata, **LABELLED, donor_key=key), "A") for key in ("donor", None))
    assert (paired.loc[SHIFTED, "q_value"] < 0.05).sum() > 6
    assert (unpaired["q_value"] < 0.05).sum() <= 2


def test_repeats_of_a_donor_count_as_one_larger_sample():
    adata = cohort(samples_of(8), shift={"A": 1.5})
    split = adata.copy()
    split.obs["sample"] = split.obs["sample"] + np.random.default_rng(0).choice(list("abc"), adata.n_obs)
    whole, split = compared(adata, **LABELLED), compared(split, **LABELLED, donor_key="donor")
    assert_frame_equal(sw.get.abundance(split), sw.get.abundance(whole))
    assert_frame_equal(sw.get.gene_shifts(split), sw.get.gene_shifts(whole))


def test_one_pair_among_single_samples_leaves_the_others_their_say():
    samples = samples_of(12)
    samples.loc["s1", "donor"] = "d0"
    adata = compared(cohort(samples, shift={"A": 2}), **LABELLED, donor_key="donor")
    assert found(adata, "shift").to_dict() == {"A": 1, "B": 0, "C": 0, "D": 0, "rare": 0}


def test_a_batch_that_leans_to_one_condition_is_no_effect():
    samples = samples_of(24)
    adata = cohort(samples, mass={"A": 3}, shift={"B": 3})
    adata.obs["run"] = adata.obs["status"]
    swapped = adata.obs["sample"].isin(samples.index[:4])
    adata.obs["status"] = np.where(swapped ^ (adata.obs["run"] == "ill"), "ill", "healthy")
    naive, adjusted = (compared(adata, **LABELLED, batch_key=key) for key in (None, "run"))
    assert naive.uns["wsv_samples"]["p_value"] < 0.01 < adjusted.uns["wsv_samples"]["p_value"]
    assert (sw.get.gene_shifts(adjusted)["q_value"] < 0.05).sum() <= 2
    for adata, is_by_run in ((naive, True), (adjusted, False)):
        samples = sw.get.samples(adata)
        gap = np.ptp(pd.Series(samples.obsm["X_wsv"][:, 0]).groupby(samples.obs["run"].to_numpy()).mean())
        assert (gap > 0.5) == is_by_run


def test_samples_of_a_few_cells_count_for_less():
    samples = samples_of(18, n_cells=[150] * 10 + [3] * 8)
    adata = cohort(samples, mass={"B": 0.3}, shift={"A": 2})
    large = adata[adata.obs["sample"].isin(samples.index[:10])]
    with_tiny, without = (compared(cells, **LABELLED) for cells in (adata, large))
    assert found(with_tiny, "abundance")["B"] == found(with_tiny, "shift")["A"] == 1
    assert np.std(genes_of(with_tiny, "A")["effect"] - genes_of(without, "A")["effect"]) < 0.06


def test_samples_of_a_few_cells_hardly_move_the_others_on_the_map():
    samples = samples_of(15, n_cells=[400] * 12 + [3] * 3)
    adata, large = cohort(samples), samples.index[:12]
    maps = (
        sw.get.samples(compared(cells, **LABELLED))[large].obsp["wsv"]
        for cells in (adata, adata[adata.obs["sample"].isin(large)])
    )
    assert_allclose(*maps, atol=0.1)


def test_a_small_batch_of_one_condition_leans_to_that_condition():
    adata = cohort(shift=dict.fromkeys("ABCD", 4))
    adata.obs["run"] = adata.obs["sample"].isin(["s1", "s3"])
    with pytest.warns(sw.DataWarning, match="1 of the batches .* have only one 'status'"):
        samples = sw.get.samples(compared(adata, **LABELLED, batch_key="run"))
    to_others = pd.Series(samples.obsp["wsv"][samples.obs_names.get_loc("s1")], samples.obs_names).drop("s1")
    by_status = to_others.groupby(samples.obs["status"], observed=True).mean()
    assert by_status["ill"] < by_status["healthy"] - 0.1


def test_a_weak_response_that_all_share_is_near_one_in_each_donor():
    adata = cohort(samples_of(10, paired=True, n_cells=60), shift=dict.fromkeys("ABCD", 1.4))
    responses = sw.get.samples(compared(adata, **LABELLED, donor_key="donor")).obs["wsv_response"]
    assert responses.mean() == pytest.approx(1, abs=0.2)


def test_a_donor_who_does_not_respond_is_singled_out():
    samples = samples_of(16, paired=True, n_cells=[150] * 14 + [15] * 2)
    samples["dose"] = np.where(samples["donor"] == "d2", 0, 1)
    adata = compared(cohort(samples, shift=dict.fromkeys("ABCD", 2.5)), **LABELLED, donor_key="donor")
    donors = sw.get.samples(adata).obs.groupby("donor").first()
    assert list(donors.index[donors["wsv_unusual_q"] < 0.05]) == ["d2"]
    assert_allclose(donors["wsv_response"], np.where(donors.index == "d2", 0, 1), atol=0.25)


def test_a_third_condition_is_on_the_map_and_in_no_test(fit):
    adata = fit.copy()
    adata.obs["status"] = adata.obs["status"].mask(adata.obs["sample"].isin(["s0", "s1"]), "other")
    three = compared(adata, **LABELLED, case="ill")
    two = compared(adata[adata.obs["status"] != "other"], **LABELLED)
    assert sw.get.samples(three).n_obs == 12
    assert_frame_equal(sw.get.gene_shifts(three), sw.get.gene_shifts(two))


def test_genes_that_a_sample_never_measured_are_no_effect():
    adata = cohort(samples_of(16))
    is_gap = np.outer(
        adata.obs["sample"].isin([f"s{n}" for n in range(1, 12, 2)]), adata.var_names.isin(SHIFTED)
    )
    adata.X = adata.X.toarray() * ~is_gap
    assert (sw.get.gene_shifts(compared(adata, **LABELLED))["q_value"] < 0.05).sum() <= 2


def test_a_panel_that_rises_as_a_whole_keeps_its_response_by_the_totals():
    adata = cohort(shift=dict.fromkeys("ABCD", 4))
    adata.obs["total_counts"] = np.asarray(adata.X.sum(axis=1)).ravel()
    assert genes_of(compared(adata[:, SHIFTED], **LABELLED), "A")["effect"].min() > 1.4


def test_logarithms_give_the_results_of_counts_and_other_values_differences(fit):
    logged = fit.copy()
    sc.pp.normalize_total(logged, target_sum=1e4)
    sc.pp.log1p(logged)
    counts, logs = compared(fit, groupby="type"), compared(logged, groupby="type")
    assert_allclose(genes_of(logs, "C")["effect"], genes_of(counts, "C")["effect"], atol=0.02)
    assert_allclose(sw.get.samples(logs).obsp["wsv"], sw.get.samples(counts).obsp["wsv"], atol=0.02)

    logged.X = logged.X.toarray() - 1
    means = logged[logged.obs["type"] == "C"].to_df().groupby(logged.obs["status"]).mean()
    with pytest.warns(sw.DataWarning, match="scaled since the fit"):
        signed = compared(logged, groupby="type")
    assert_allclose(genes_of(signed, "C")["effect"], means.loc["ill"] - means.loc["healthy"], atol=0.15)
    assert found(signed, "shift")["C"] == 1


def test_storage_order_and_threads_change_nothing(fit, result, tmp_path):
    other = fit[np.random.default_rng(0).permutation(fit.n_obs)].copy()
    other.X = other.X.toarray()
    other.write_h5ad(tmp_path / "cohort.h5ad")
    backed = ad.read_h5ad(tmp_path / "cohort.h5ad", backed="r")
    sw.tl.compare_samples(backed, **DESIGN, batch_key="run", n_jobs=1)
    backed.file.close()
    columns = ["wsv_abundance", "wsv_abundance_q", "wsv_shift", "wsv_shift_q"]
    assert_allclose(backed.obs.loc[fit.obs_names, columns], result.obs[columns], atol=1e-3)


def test_labels_may_be_numbers_and_cells_may_lack_one(fit):
    adata = fit.copy()
    adata.obs["status"], adata.obs["sample"] = adata.obs["status"] == "ill", adata.obs["age"].astype(int)
    adata.obs["type"] = adata.obs["type"].where(adata.obs["type"] != "D")
    adata = compared(adata, control=False, groupby="type")
    assert_array_equal(adata.obs["wsv_shift"].isna(), adata.obs["type"].isna())
    assert sw.get.samples(adata).obs_names[0] == "20"


def test_coordinates_alone_are_enough(fit):
    adata = compared(
        ad.AnnData(obs=fit.obs[["sample", "status", "type"]], obsm={"X": fit.obsm["X_true"]}), use_rep="X"
    )
    assert found(adata, "shift")["C"] > 0.9
    with pytest.raises(ValueError, match="no expression"):
        sw.get.gene_shifts(adata)


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_saving(result, tmp_path, kind):
    getattr(result.copy(), f"write_{kind}")(tmp_path / f"cohort.{kind}")
    saved = getattr(ad, f"read_{kind}")(tmp_path / f"cohort.{kind}")
    for table in (sw.get.abundance, sw.get.gene_shifts):
        assert_frame_equal(table(saved), table(result), check_categorical=False, check_dtype=False)
    sw.get.samples(saved).write_h5ad(tmp_path / "samples.h5ad")
    assert_array_equal(sw.get.samples(saved).obsp["wsv"], sw.get.samples(result).obsp["wsv"])


def test_a_subset_gives_its_samples_and_a_second_run_replaces_the_first(result):
    ill, samples = result[result.obs["status"] == "ill"], sw.get.samples(result)
    assert_array_equal(sw.get.samples(ill).obsp["wsv"], samples[samples.obs["status"] == "ill"].obsp["wsv"])
    again = result.copy()
    sw.tl.compare_samples(again, sample_key="sample", groupby="type")
    assert "wsv_abundance" not in again.obs
    assert "p_value" not in again.uns["wsv_samples"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition_key": "type", "control": "A"}, "varies within 12 samples"),
        ({"donor_key": "type"}, "varies within 12 samples"),
        ({"batch_key": "status"}, "confounded with the batch"),
        ({"batch_key": "sample"}, "holds one sample"),
        ({"condition_key": "donor", "control": "d0", "case": "d1"}, "too few samples"),
        ({"donor_key": "status"}, "too few donors"),
        ({"donor_key": "run"}, "too few donors"),
        ({"sample_key": "status"}, "makes 2 samples"),
        ({"condition_key": "donor", "control": "d0"}, "Pass case"),
        ({"control": "Healthy"}, "Available: 'healthy', 'ill'"),
        ({"control": None}, "Pass control"),
        ({"case": "healthy"}, "besides the control"),
        ({"condition_key": None}, "Pass its name as condition_key"),
        ({"groupby": "barcode"}, "groups of 1,800 cells"),
        ({"key": "other"}, "batch_key='sample', key_added='other'"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_a_bad_design_is_refused_and_nothing_is_written(fit, options, message):
    adata = fit.copy()
    adata.obs["barcode"] = adata.obs_names
    with pytest.raises(ValueError, match=message):
        sw.tl.compare_samples(adata, **DESIGN | options)
    assert_frame_equal(adata.obs.drop(columns="barcode"), fit.obs)
    assert (adata.uns.keys(), adata.obsm.keys()) == (fit.uns.keys(), fit.obsm.keys())


@pytest.mark.parametrize("batch_key", [None, "run"])
def test_a_fit_that_did_not_integrate_the_samples_serves_only_labels(batch_key):
    adata = cohort(samples_of(8, n_cells=80), shift={"C": 6})
    sw.tl.singular_vectors(adata, batch_key=batch_key, dense=False)
    with pytest.raises(ValueError, match=r"singular_vectors\(adata, batch_key='sample'\)"):
        compared(adata)
    assert found(compared(adata, groupby="type"), "shift").to_dict() == {
        "A": 0,
        "B": 0,
        "C": 1,
        "D": 0,
        "rare": 0,
    }
