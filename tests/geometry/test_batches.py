"""With batch_key, cells and genes are compared across batches, and nothing else is lost."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sc_wasserstein as sw
from sc_wasserstein.matching.batches import Batches
from sc_wasserstein.matching.plans import disagreement

N_GENES, N_MARKERS = 200, 15
#: The last genes are raised in every other batch, whatever the cell.
BATCH_GENES = np.arange(N_GENES) >= 180


def batches_of(*mixes, effect=0.5, seed=0):
    """A batch for each list of its types' sizes. Each captures every gene at its own rate."""
    fixed, rng, parts = np.random.default_rng(0), np.random.default_rng(seed), []
    levels = fixed.uniform(0.3, 1.5, N_GENES)
    for number, sizes in enumerate(mixes):
        types = np.repeat(np.arange(len(sizes)), sizes)
        capture = np.exp(effect * (fixed.normal(size=N_GENES) + 3 * BATCH_GENES * (number % 2)))
        rates = levels * capture * np.where(np.arange(N_GENES) // N_MARKERS == types[:, None], 8, 1)
        counts = rng.poisson(600 * rates / rates.sum(axis=1, keepdims=True))
        obs = pd.DataFrame({"type": types.astype(str), "batch": f"b/{number}"})
        parts.append(ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs.rename(index=str)))
    return ad.concat(parts, index_unique="-")


def fit(adata, batch_key="batch", **options):
    return sw.tl.singular_vectors(adata, batch_key=batch_key, copy=True, n_jobs=1, **options)


def share_alike(adata, column):
    """For each cell, the share of its neighbours that have its label."""
    labels = np.asarray(adata.obs[column])
    return (labels[adata.obsp["wsv_distances"].indices.reshape(adata.n_obs, -1)] == labels[:, None]).mean(1)


def assert_same(first, second):
    np.testing.assert_allclose(first, second, atol=0.005 * first.max())


@pytest.fixture(scope="module")
def study():
    """Each of two batches has a type of its own."""
    return batches_of([50, 50, 40, 30, 0], [40, 60, 40, 0, 30])


def test_groups_that_were_integrated_away_are_compared_with_a_warning(study):
    adata = fit(study)
    adata.obs["status"] = adata.obs["batch"].map({"b/0": "healthy", "b/1": "ill"})
    with pytest.warns(sw.DataWarning, match="Each batch has one label of 'status'"):
        sw.tl.group_distances(adata, groupby="status")
    with pytest.warns(sw.DataWarning, match="compare_samples"):
        sw.tl.explain_distance(adata, groupby="status", source="healthy", target="ill")
    # Types that only one batch has were not corrected away.
    assert sw.tl.group_distances(adata, groupby="type").loc["3", "4"] > 0.3


@pytest.fixture(scope="module")
def joint(study):
    return fit(study)


def test_shared_types_mix_and_private_ones_stay_apart(study, joint):
    is_shared = joint.obs["type"].isin(["0", "1", "2"]).to_numpy()
    assert share_alike(fit(study, None), "batch").mean() > 0.95
    assert share_alike(joint, "batch")[is_shared].mean() < 0.62
    assert share_alike(joint, "type").min() == 1
    matched = joint.obs["wsv_matched"]
    assert matched[~is_shared].max() < 0.3 < 0.7 < matched[is_shared].median()
    assert (joint.X != study.X).nnz == 0


def test_genes_that_tell_batches_apart_have_no_signal(study, joint):
    assert fit(study, None).var["wsv_signal"][BATCH_GENES].median() > 0.4
    signal = joint.var["wsv_signal"]
    assert signal[BATCH_GENES].median() < 0.1 < 0.4 < signal[: 3 * N_MARKERS].median()


def test_the_order_and_names_of_batches_change_nothing(study, joint):
    renamed = study[::-1].copy()
    renamed.obs["batch"] = np.where(renamed.obs["batch"] == "b/0", 7, 3)
    again = fit(renamed)[::-1]
    assert_same(joint.obsp["wsv"], again.obsp["wsv"])
    assert_same(joint.varp["wsv"], again.varp["wsv"])


def test_several_columns_name_their_combinations(study):
    study = study.copy()
    study.obs["half"] = np.arange(study.n_obs) % 2
    study.obs["both"] = study.obs["batch"].astype(str) + ", " + study.obs["half"].astype(str)
    by_columns = fit(study, ["batch", "half"])
    assert list(by_columns.obs["wsv_batch"]) == list(study.obs["both"])
    assert_same(by_columns.obsp["wsv"], fit(study, "both").obsp["wsv"])


@pytest.mark.parametrize("labels", [np.zeros(240), np.arange(240) % 3, np.arange(240) % 24 > 0])
def test_labels_that_mean_nothing_change_little(labels):
    adata = batches_of([80, 80, 80])
    adata.obs["batch"] = labels
    plain, labelled = (fit(adata, key).obsp["wsv"] for key in (None, "batch"))
    assert np.abs(plain - labelled).mean() < 0.03


@pytest.mark.parametrize("mixes", [[[4, 3, 3]] * 50, [[60, 60, 60], [4, 3, 3]]])
def test_small_batches_find_their_types(mixes):
    adata = batches_of(*mixes)
    found, plain = fit(adata), fit(adata, None)
    is_last = (adata.obs["batch"] == adata.obs["batch"].iloc[-1]).to_numpy()
    alike = np.asarray(adata.obs["type"])[is_last, None] == np.asarray(adata.obs["type"])[~is_last]
    corrected, uncorrected = (a.obsp["wsv"][is_last][:, ~is_last][alike].mean() for a in (found, plain))
    assert corrected < 0.8 * uncorrected
    assert share_alike(found, "type").mean() > 0.99


def test_a_batch_of_one_type_joins_that_type_or_stays_apart():
    with pytest.warns(sw.DataWarning, match="left where they are"):
        alone = fit(batches_of([60, 60, 60], [0, 0, 0, 60], effect=0.15))
    assert share_alike(alone, "type").min() == 1
    assert alone.var["wsv_signal"][3 * N_MARKERS : 4 * N_MARKERS].median() > 0.4
    shared = fit(batches_of([60, 60, 60], [0, 0, 60], effect=0.15))
    assert share_alike(shared, "batch")[-60:].mean() < 0.65
    with pytest.warns(sw.DataWarning, match="sorted cell types"):
        homogeneous = fit(batches_of([100], [100]))
    assert share_alike(homogeneous, "batch").mean() < 0.65


@pytest.mark.parametrize("mixes", [([60, 50, 0, 0], [0, 0, 50, 60]), ([60, 40, 30], [0, 0, 0, 50, 30, 5])])
def test_batches_with_no_type_in_common_stay_where_they_are(mixes):
    adata = batches_of(*mixes, effect=0)
    with pytest.warns(sw.DataWarning, match="left where they are"):
        found = fit(adata)
    assert np.corrcoef(found.obsp["wsv"].ravel(), fit(adata, None).obsp["wsv"].ravel())[0, 1] > 0.99


def test_one_cell_fewer_changes_few_neighbours():
    adata = batches_of([500, 300, 200], [200, 400, 300])
    whole, fewer = (fit(cells).obsp["wsv_distances"] > 0 for cells in (adata, adata[1:]))
    assert whole[1:, 1:].multiply(fewer).sum() > 0.9 * fewer.sum()


def test_genes_that_a_batch_never_measured_keep_their_place():
    adata = batches_of([50, 50, 50], [90, 30, 30], effect=0)
    is_lost = np.arange(N_GENES) % 3 == 0
    adata.X = adata.X.toarray() * ~np.outer(adata.obs["batch"] == "b/1", is_lost)
    found = fit(adata)
    assert share_alike(found, "batch").mean() < 0.6
    markers = np.arange(3 * N_MARKERS)
    nearest = (found.varp["wsv"] + 9 * np.eye(N_GENES))[markers].argmin(axis=1)
    np.testing.assert_array_equal(nearest // N_MARKERS, markers // N_MARKERS)
    assert found.var["wsv_signal"][is_lost][6 * N_MARKERS // 3 :].max() < 0.2


def test_storage_and_empty_cells_change_nothing(study, joint, tmp_path):
    study.copy().write_h5ad(tmp_path / "study.h5ad")
    backed, lazy = ad.read_h5ad(tmp_path / "study.h5ad", backed="r"), study.copy()
    lazy.X = da.from_array(study.X.toarray(), chunks=(100, -1))
    for adata in (backed, lazy):
        sw.tl.singular_vectors(adata, batch_key="batch")
        assert_same(joint.obsp["wsv"], adata.obsp["wsv"])
    backed.file.close()

    empty = ad.AnnData(sparse.csr_matrix((1, N_GENES)), obs=pd.DataFrame({"batch": "none"}, index=["empty"]))
    with pytest.warns(sw.DataWarning, match="1 cells"):
        padded = fit(ad.concat([study, empty]))
    assert_same(joint.obsp["wsv"], padded.obsp["wsv"][:-1, :-1])
    assert np.isnan(padded.obs["wsv_matched"].iloc[-1])


def test_slots_survive_saving_and_go_with_a_new_fit(joint, tmp_path):
    joint.copy().write_h5ad(tmp_path / "joint.h5ad")
    again = ad.read_h5ad(tmp_path / "joint.h5ad")
    assert list(again.uns["wsv"]["settings"]["batch_key"]) == ["batch"]
    assert_same(joint.obsp["wsv"], again.obsp.pop("wsv"))
    assert_same(joint.obsp["wsv"], sw.get.cell_distances(again).to_numpy())
    sw.tl.singular_vectors(again)
    assert not {"wsv_batch", "wsv_matched", "wsv_uncorrected"} & {*again.obs, *again.obsm}
    with pytest.raises(ValueError, match="batch_key"):
        sw.pl.batch_mixing(again)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_key": "bacth"}, "'batch'"),
        ({"batch_key": ["batch", "gaps"]}, r"34 cells have no batch in .obs\['gaps'\]"),
        ({"batch_key": "number"}, "looks like a measurement"),
        ({"batch_key": "rounded"}, "looks like a measurement"),
        ({"batch_key": "text"}, "340 batches"),
        ({"batch_key": "batch", "transform": None}, "transform='auto'"),
        ({"batch_key": "batch", "batch_tolerance": 0}, "batch_tolerance"),
        ({"batch_key": "batch", "key_added": "my"}, "my_batch"),
    ],
)
def test_refusals_write_nothing(study, options, message):
    adata, number = study.copy(), np.arange(study.n_obs)
    adata.obs = adata.obs.assign(number=number, gaps=np.where(number % 10, 1, np.nan), my_batch="mine")
    adata.obs = adata.obs.assign(rounded=(number % 50) / 7, text=number.astype(str))
    before = repr(adata)
    with pytest.raises(ValueError, match=message):
        sw.tl.singular_vectors(adata, **options)
    assert repr(adata) == before


def test_a_sample_holds_every_batch():
    codes = np.r_[np.zeros(5000, int), np.full(3, 2)]
    drawn = Batches(codes, 3).sample(100, seed=0)
    assert list(drawn[-3:]) == [5000, 5001, 5002]
    assert len(drawn) <= 103


def test_disagreement_is_the_second_moment_of_the_pairs():
    rng = np.random.default_rng(0)
    plan, first, second = rng.dirichlet(np.ones(20)).reshape(4, 5), rng.random((4, 3)), rng.random((5, 3))
    steps = first[:, None] - second
    np.testing.assert_allclose(disagreement(plan, first, second), np.einsum("ij,ijk,ijl", plan, steps, steps))


@pytest.mark.parametrize("groupby", [None, "type"])
def test_the_plot_shows_the_graph_beside_a_perfect_mixture(joint, groupby):
    ax = sw.pl.batch_mixing(joint, groupby, show=False)
    foreign = 100 * (1 - pd.Series(share_alike(joint, "batch"), joint.obs_names))
    by_row = foreign.groupby(joint.obs[groupby or "batch"], observed=True).mean()
    assert [label.get_text() for label in ax.get_yticklabels()] == list(by_row.index)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], by_row, atol=1e-6)
    marks = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(marks, [49.4, 49.6, 50, 0, 0] if groupby else [50, 50], atol=0.1)


@pytest.fixture(scope="module")
def new_batch():
    """A further batch, with a type that neither of the others has."""
    adata = batches_of([1], [1], [1], [40, 40, 40, 20, 20, 30], seed=1)
    return adata[adata.obs["batch"] == "b/3"].copy()


def test_a_new_batch_loses_its_offset_and_its_new_type_stands_out(joint, new_batch):
    mapped = sw.tl.map_cells(new_batch, reference=joint, labels="type", copy=True).obs
    known, new = mapped[mapped["type"] != "5"], mapped[mapped["type"] == "5"]
    assert list(known["wsv_type"]) == list(known["type"])
    assert (new["wsv_type"] == "unknown").all()
    assert new["wsv_novelty"].median() > known["wsv_novelty"].quantile(0.95)
    assert new["wsv_type_confidence"].median() < 0.5 < known["wsv_type_confidence"].median()


@pytest.mark.parametrize("cells", [slice(40), slice(80), slice(0, 120, 30), slice(1)])
def test_a_query_may_be_of_one_type_or_few_cells(joint, new_batch, cells):
    mapped = sw.tl.map_cells(new_batch[cells], reference=joint, labels="type", copy=True).obs
    assert list(mapped["wsv_type_nearest"]) == list(mapped["type"])


@pytest.mark.parametrize("kept", [slice(3), slice(50)])
def test_a_reference_may_be_cut_to_one_type(joint, new_batch, kept):
    mapped = sw.tl.map_cells(new_batch, reference=joint[kept], labels="type", copy=True).obs
    assert set(mapped["wsv_type_nearest"]) == {"0"}
    assert (mapped.loc[mapped["type"] == "5", "wsv_type"] == "unknown").all()


def test_each_batch_of_a_query_gets_its_own_offset():
    adata = batches_of([40, 40, 40], [30, 30, 30], [30, 30, 30])
    reference, query = fit(adata[:120], None), adata[120:].copy()
    together = sw.tl.map_cells(query, reference=reference, batch_key="batch", copy=True)
    alone = sw.tl.map_cells(query[:90], reference=reference, copy=True)
    np.testing.assert_allclose(together.obsm["X_wsv"][:90], alone.obsm["X_wsv"], atol=1e-3)
    # The offset is gone: types lie where the reference's do, to within their own noise.
    gaps = together.obsm["wsv_profiles"][:30].mean(axis=0) - reference.obsm["wsv_profiles"][:40].mean(axis=0)
    assert np.linalg.norm(gaps) < 0.25 * np.linalg.norm(reference.obsm["wsv_profiles"], axis=1).mean()


def test_an_integrated_references_own_cells_land_on_themselves(study, joint):
    mapped = sw.tl.map_cells(study[::9], reference=joint, copy=True)
    np.testing.assert_allclose(mapped.obsm["X_wsv"], joint.obsm["X_wsv"][::9], atol=5e-3)
    assert not mapped.obs["wsv_novelty"].any()
