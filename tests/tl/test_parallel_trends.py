import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData, read_h5ad
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import special_ortho_group

import sc_wasserstein as sw
from sc_wasserstein.trends import METHODS, Gaussian

KEYS = {"group_key": "group", "condition_key": "condition"}


@pytest.fixture
def counts():
    return sw.datasets.simulated_response(n_groups=3, n_cells=40, n_genes=30)


def run(adata, **options):
    return sw.tl.parallel_trends(adata, **KEYS | {"target": "g0", "n_steps": 2, "n_jobs": 1} | options)


def cells(adata, group, condition):
    return ((adata.obs["group"] == group) & (adata.obs["condition"] == condition)).to_numpy()


def dense(adata):
    return adata.to_df().to_numpy(copy=True)


def log_normalised(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=100)
    sc.pp.log1p(adata)
    return adata


def test_the_result_describes_its_cells(counts):
    counts.uns["state_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    predicted, baseline = run(counts), counts[cells(counts, "g0", "ctrl")]
    assert list(predicted.obs["source_cell"]) == list(baseline.obs_names)
    assert list(predicted.obs["state"]) == list(baseline.obs["state"])
    assert set(predicted.obs["condition"]) == {"stim"}
    assert list(predicted.var_names) == list(counts.var_names)
    assert list(predicted.uns["state_colors"]) == counts.uns["state_colors"]
    record = predicted.uns["parallel_trends"]
    assert list(record["weights"].index) == ["g1", "g2"]
    assert record["weights"]["weight"].sum() == pytest.approx(1)
    assert (record["format_version"], record["transform"]) == (3, "log_normalise")


@pytest.mark.parametrize("prepare", [AnnData.copy, log_normalised])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_approaches_the_truth_in_the_inputs_units(counts, method, prepare):
    adata = prepare(counts)
    predicted = dense(run(adata, method=method))
    assert predicted.min() == 0
    assert np.array_equal(predicted, predicted.round()) == (prepare is AnnData.copy)
    before, after = (dense(adata[cells(adata, "g0", state)]) for state in ("ctrl", "stim"))
    guess, before, after = (x.sum(axis=0) / x.sum() for x in (predicted, before, after))
    assert np.linalg.norm(guess - after) < 0.6 * np.linalg.norm(before - after)


@pytest.mark.parametrize("shallow", ["ctrl", "stim"])
def test_shallower_sequencing_is_not_a_response(shallow):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"group": np.repeat(["g0", "g1", "g1"], 150), "condition": np.repeat([0, 0, 1], 150)})
    depth = np.repeat([1, 0.3, 1] if shallow == "ctrl" else [1, 1, 0.3], 150)
    adata = AnnData(rng.poisson(np.outer(depth, rng.gamma(1, size=200))), obs=obs.rename(index=str))
    predicted, baseline = run(adata).X, adata.X[:150]
    assert predicted.sum() == pytest.approx(baseline.sum(), rel=0.01)
    assert (predicted > 0).mean() == pytest.approx((baseline > 0).mean(), rel=0.1)


@pytest.mark.parametrize("options", [{}, {"max_cells": 10}, {"use_rep": "X_own"}])
def test_the_targets_later_cells_are_never_read(options):
    adata = sw.datasets.simulated_response(n_groups=3, n_cells=60, n_genes=30)
    adata.X = dense(adata)
    adata.obsm["X_own"], later = np.log1p(adata.X[:, ::4]), cells(adata, "g0", "stim")
    without = run(adata[~later].copy(), **options)
    adata.X[later] = adata.obsm["X_own"][later] = -np.inf
    spoiled = run(adata, **options)
    assert_array_equal(spoiled.X, without.X)
    assert_array_equal(spoiled.obsm["trends_displacement"], without.obsm["trends_displacement"])


@pytest.mark.parametrize("seed", range(2))
def test_coordinates_follow_the_gaussian_closed_form(seed):
    rng = np.random.default_rng(seed)
    roots = np.sqrt([[4, 1, 0.25], [6, 0.8, 0.3], [5, 1, 0.2]])[:, :, None] * special_ortho_group.rvs(
        3, 3, rng
    )
    clouds = rng.normal(size=(3, 1500, 3)) @ roots + rng.normal(0, 3, (3, 1, 3))
    obs = pd.DataFrame(
        {"group": np.repeat(["g1", "g1", "g0"], 1500), "condition": np.repeat([0, 1, 0], 1500)}
    )
    adata = AnnData(np.vstack(clouds), obs=obs.rename(index=str), obsm={"X_own": np.vstack(clouds)})
    velocity = sw.tl.parallel_trends(adata, target="g0", use_rep="X_own", **KEYS).obsm["X_own"] - clouds[2]
    before, after, target = map(Gaussian.fit, clouds)
    exact = before.transport(before.log(after), target)(clouds[2])
    assert_allclose(velocity.mean(axis=0), after.mean - before.mean, atol=0.005)
    assert np.linalg.norm(velocity - exact) < 0.05 * np.linalg.norm(exact - exact.mean(axis=0))


def test_a_time_course_has_a_block_of_rows_for_each_time():
    base = np.random.default_rng(0).normal(size=(2, 25, 4))
    times = [10, 1, 2]
    obs = pd.DataFrame({"group": np.tile(np.repeat(["g0", "g1"], 25), 3), "condition": np.repeat(times, 50)})
    adata = AnnData(np.vstack([np.vstack(base) + time for time in times]), obs=obs.rename(index=str))
    predicted = run(adata)
    assert list(predicted.obs["condition"]) == [2] * 25 + [10] * 25
    assert predicted.obs_names.is_unique
    assert_allclose(predicted.X, np.vstack([base[0] + 2, base[0] + 10]), atol=0.1)


def test_scaled_data_are_not_floored():
    adata = sw.datasets.gaussian_trends(n_cells=100)
    predicted = sw.tl.parallel_trends(adata, group_key="group", target="target", condition_key="time")
    adata.X -= 100
    lowered = sw.tl.parallel_trends(adata, group_key="group", target="target", condition_key="time")
    assert_allclose(np.sort(lowered.X, axis=0), np.sort(predicted.X, axis=0) - 100, atol=1e-3)


@pytest.mark.parametrize(("whole", "transform"), [(False, "auto"), (True, None)])
def test_large_measurements_keep_a_shift_in_their_totals(whole, transform):
    target, before = np.random.default_rng(0).normal(100, 10, (2, 30, 6)).round(0 if whole else 3)
    obs = pd.DataFrame({"group": np.repeat(["g0", "g1", "g1"], 30), "condition": np.repeat([0, 0, 1], 30)})
    predicted = run(
        AnnData(np.vstack([target, before, before + 40]), obs=obs.rename(index=str)), transform=transform
    )
    assert predicted.uns["parallel_trends"]["transform"] == "none"
    assert_allclose(predicted.X, target + 40, atol=0.1)


def test_rescaled_counts_are_still_counts(counts):
    values, rng = dense(counts), np.random.default_rng(0)
    for rescaled in (
        1e4 * values / values.sum(axis=1, keepdims=True),
        70.3 * values * (rng.random(values.shape) < 0.4),
    ):
        assert run(AnnData(rescaled, obs=counts.obs)).uns["parallel_trends"]["transform"] == "log_normalise"


def with_stored_zeros_unsorted(x):
    rows, columns = np.indices(x.shape)[:, :, ::-1]
    return sparse.csr_matrix((x[rows, columns].ravel(), columns.ravel(), np.arange(len(x) + 1) * x.shape[1]))


@pytest.mark.parametrize(
    "store",
    [
        lambda x: x.astype(np.int32),
        lambda x: np.asfortranarray(x, dtype=np.float64),
        sparse.csr_array,
        sparse.csc_matrix,
        with_stored_zeros_unsorted,
        lambda x: da.from_array(x, chunks=(50, 10)),
        lambda x: da.from_array(x, chunks=(50, -1)).map_blocks(sparse.csr_matrix),
    ],
)
def test_storage_does_not_matter(counts, store):
    stored = AnnData(obs=counts.obs, var=counts.var, layers={"counts": store(dense(counts))})
    assert_array_equal(dense(run(stored, layer="counts")), dense(run(counts)))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_backed_objects_give_the_same_result(counts, store, tmp_path):
    AnnData(store(dense(counts)), obs=counts.obs, var=counts.var).write_h5ad(tmp_path / "cells.h5ad")
    backed = read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_array_equal(dense(run(backed)), dense(run(counts)))
    backed.file.close()


def test_views_work_and_the_input_is_not_changed(counts):
    original, view = counts.copy(), counts[10:, 1:]
    assert_array_equal(dense(run(view)), dense(run(view.copy())))
    run(counts)
    assert view.is_view
    assert_array_equal(dense(counts), dense(original))
    assert counts.obs.equals(original.obs)
    assert counts.uns.keys() == original.uns.keys()


def test_threads_and_a_cluster_give_the_same_result(counts, client):
    alone = dense(run(counts))
    assert_array_equal(dense(run(counts, n_jobs=3)), alone)
    assert_array_equal(dense(run(counts, client=client)), alone)
    assert not np.array_equal(dense(run(counts, random_state=None)), alone)


@pytest.mark.parametrize("use_rep", [None, "X_own"])
def test_empty_cells_and_genes_stay_empty(counts, use_rep):
    counts.X = dense(counts)
    counts.X[:, 3] = counts.X[[2, 100]] = 0
    counts.obsm["X_own"] = np.log1p(counts.X[:, :5])
    with pytest.warns(sw.DataWarning, match="2 cells are zero in every gene") as caught:
        predicted = run(counts, use_rep=use_rep)
    assert len(caught) == 1
    assert list(np.flatnonzero(~predicted.obs["trends_used"])) == [2]
    assert list(np.flatnonzero(predicted.X.sum(axis=1) == 0)) == [2]
    assert not predicted.X[:, 3].any()


def test_coordinates_move_beside_a_placeholder_of_zeros(counts):
    adata = AnnData(np.zeros(counts.shape), obs=counts.obs, obsm={"X_own": np.log1p(dense(counts)[:, :5])})
    predicted = run(adata, use_rep="X_own")
    assert predicted.obs["trends_used"].all()
    assert predicted.obsm["trends_displacement"].any()


def test_cells_without_coordinates_stay_as_they_are(counts):
    counts.obsm["X_own"] = np.log1p(dense(counts)[:, :5])
    counts.obsm["X_own"][4] = np.nan
    with pytest.warns(sw.DataWarning, match="1 cells have no coordinates"):
        assert_array_equal(dense(run(counts, use_rep="X_own"))[4], dense(counts)[4])
    counts.obsm["X_own"][4, 0] = 1
    with pytest.raises(ValueError, match=r"1 cells have NaN or infinite values in \.obsm"):
        run(counts, use_rep="X_own")


def test_duplicate_cells_genes_and_names_work(counts):
    adata = AnnData(dense(counts)[np.arange(240) // 40 * 40][:, [0, 0, 1, 2, 2]] + 1, obs=counts.obs)
    adata.var_names, adata.obs_names = ["a", "a", "b", "c", "c"], ["cell"] * 240
    predicted = run(adata, units="counts")
    assert np.isfinite(predicted.X).all()
    assert predicted.X.all()
    assert list(predicted.var_names) == list(adata.var_names)


def test_five_cells_against_many_work_with_a_warning():
    adata = sw.datasets.simulated_response(n_groups=2, n_cells=300, n_genes=30)[295:]
    with pytest.warns(sw.DataWarning, match="'g0' has 5 in 'ctrl'"):
        assert np.isfinite(dense(run(adata))).all()


def test_unusable_references_are_left_out_and_named(counts):
    counts.obs.loc[cells(counts, "g2", "stim"), "group"] = np.nan
    with pytest.warns(sw.DataWarning, match="Left out .* 'g2' has 0 in 'stim'"):
        predicted = run(counts)
    assert_array_equal(dense(predicted), dense(run(counts, reference="g1")))
    with pytest.raises(ValueError, match="No reference is left: 'g2' has 0 in 'stim'"):
        run(counts, reference=["g2"])
    with pytest.raises(ValueError, match=r"The target needs .* 'g2' has 0 in 'stim'"):
        run(counts, target="g2", order=["stim", "ctrl"])


def test_only_references_add_times_and_each_serves_those_that_it_has():
    group, time, _ = np.indices((3, 3, 20)).reshape(3, -1)
    obs = pd.DataFrame({"group": [f"g{g}" for g in group], "condition": time})
    adata = AnnData(np.random.default_rng(0).normal(size=(180, 3)), obs=obs.rename(index=str))
    assert_array_equal(run(adata[(group == 0) | (time < 2)]).X, run(adata[time < 2]).X)
    with pytest.warns(sw.DataWarning, match=r"Left out of \[0, 2\] .* 'g2' has 0 in 2"):
        predicted = run(adata[(group < 2) | (time < 2)])
    assert (predicted.uns["parallel_trends"]["weights"]["weight"] > 0.1).all()
    with pytest.raises(ValueError, match=r"No reference is left.* Leave the later state out"):
        run(adata[(group == 0) | (time < 2)], order=[0, 1, 2])
    # The paper's procedure goes from each state to the next, and so needs them all.
    with pytest.raises(ValueError, match=r"To use 'g1', pass order=\[0, 2\]"):
        run(adata[(group != time) | (group == 0)], method="paper")


def test_text_labels_have_no_order(counts):
    counts.obs["day"] = np.where(counts.obs["condition"] == "ctrl", "d2", "d10")
    with pytest.raises(ValueError, match=r"control=.* order=\['d10', 'd2'\]"):
        run(counts, condition_key="day")
    assert_array_equal(dense(run(counts, condition_key="day", order=["d2", "d10"])), dense(run(counts)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_key": "gruop"}, "Available: 'group'"),
        ({"group_key": "condition"}, "two columns"),
        ({"target": "g9"}, "Available: 'g0', 'g1', 'g2'"),
        ({"reference": ["g1", "g9"]}, "no 'group' label 'g9'"),
        ({"reference": "g0"}, "own reference"),
        ({"order": ["ctrl", "stimm"]}, "Available: 'ctrl', 'stim'"),
        ({"order": "ctrl"}, "two or more"),
        ({"order": ["ctrl", "ctrl"]}, "two or more"),
        ({"order": {"ctrl", "stim"}}, "A set has no order"),
        ({"reference": []}, r"empty. Name some of \['g1', 'g2'\]"),
        ({"target": ["g0", "g9"]}, "Available: 'g0', 'g1', 'g2'"),
        ({"target": []}, "empty"),
        ({"control": "ctrl", "order": ["ctrl", "stim"]}, "not both"),
        ({"control": "none"}, "Available: 'ctrl', 'stim'"),
        ({"units": "cpm"}, "no units 'cpm'"),
        ({"transform": "log"}, "Available: 'auto', None"),
        ({"random_state": np.random.default_rng(0)}, "random_state must be an integer"),
        ({"n_steps": 2.5}, "n_steps must be an integer"),
        ({"layer": "counts"}, "no layer"),
        ({"use_rep": "X_pca"}, r"no \.obsm key"),
        ({"method": "exact"}, "Available: 'default'"),
        ({"n_steps": 0}, "n_steps"),
        ({"max_cells": 1}, "max_cells"),
    ],
)
def test_mistakes_are_explained(counts, options, message):
    with pytest.raises(ValueError, match=message):
        run(counts, **options)


def test_broken_values_and_single_genes_are_refused(counts):
    with pytest.raises(ValueError, match="at least two"):
        run(counts[:, :1])
    counts.X.data[0] = np.nan
    with pytest.raises(ValueError, match="1 cells have NaN"):
        run(counts)


def test_a_result_too_large_for_memory_is_refused(counts, monkeypatch):
    monkeypatch.setattr("sc_wasserstein._read.cells.BYTES_PER_VALUE", 10**12)
    with pytest.raises(MemoryError, match=r"30 genes needs about .* GB.* Pass fewer genes"):
        run(counts)


def test_a_large_sparse_target_is_predicted_whole_and_never_made_dense(monkeypatch):
    monkeypatch.setattr("sc_wasserstein.trends.axes.PCA_CELLS", 300)
    sizes = [6000, 300, 300]
    obs = pd.DataFrame(
        {"group": np.repeat(["g0", "g1", "g1"], sizes), "condition": np.repeat([0, 0, 1], sizes)}
    )
    values = sparse.random_array((6600, 2000), density=0.01, format="csr", rng=np.random.default_rng(0))
    adata = AnnData(values, obs=obs.rename(index=str))
    run(adata[5900:])  # so that imports are not counted
    tracemalloc.start()
    predicted = run(adata, max_cells=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.shape == (6000, 2000)
    assert peak < 4 * 6000 * 2000


def test_sampling_costs_little_accuracy():
    adata = log_normalised(sw.datasets.simulated_response(n_groups=3, n_cells=300, n_genes=30))
    before, truth = (dense(adata[cells(adata, "g0", state)]) for state in ("ctrl", "stim"))
    full, sampled = (sw.trends.energy_distance(dense(run(adata, max_cells=n)), truth) for n in (300, 50))
    assert abs(sampled - full) < 0.02 * sw.trends.energy_distance(before, truth)
