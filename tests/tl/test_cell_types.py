"""The response of each cell type, from a prediction that was not told the types."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad, read_zarr
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sc_wasserstein as sw

KEYS = {"group_key": "donor", "condition_key": "time", "n_steps": 2, "n_jobs": 1}
TYPES = np.array(["B", r"$\M$", "T"])
MARKERS = np.kron(np.eye(3), np.ones(20))


def blood(fold=10, later_shares=(0.2, 0.3, 0.5), size=200, n_donors=5, logged=True):
    """Each type has twenty markers, and twenty more genes that rise by `fold` in it alone."""
    rng, (donor, time, _) = np.random.default_rng(0), np.indices((n_donors, 2, size)).reshape(3, -1)
    kind = np.choose(time, [rng.choice(3, len(time), p=p) for p in ((0.2, 0.3, 0.5), later_shares)])
    induced = 0.3 * (1 + (fold - 1) * time[:, None] * MARKERS[kind])
    rates = np.c_[0.05 + 4 * MARKERS[kind], induced, np.ones((len(kind), 80))]
    rates *= 250 / rates.sum(axis=1, keepdims=True)
    counts = rng.poisson(rates * rng.lognormal(0, 0.1, (n_donors, 200))[donor]).astype(np.float32)
    obs = pd.DataFrame({"donor": donor, "time": time, "kind": TYPES[kind]}).rename(index=str)
    return AnnData(np.log1p(counts) if logged else counts, obs=obs)


def measured(adata):
    means = adata.to_df().groupby([adata.obs[key] for key in ("donor", "time", "kind")]).mean().loc[0]
    return (means.loc[1] - means.loc[0]).stack()


def by_kind(predicted):
    return sw.get.response(predicted, groupby="kind").set_index(["kind", "gene"])


@pytest.fixture(scope="module")
def adata():
    return blood()


@pytest.fixture(scope="module")
def predicted(adata):
    return sw.tl.parallel_trends(adata, target=0, **KEYS)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("method", ["default", "mean_shift"])
@pytest.mark.parametrize("later_shares", [(0.2, 0.3, 0.5), (0.5, 0.3, 0.2)])
def test_each_types_interval_holds_its_measured_change(method, later_shares):
    adata = blood(later_shares=later_shares)
    table = by_kind(sw.tl.parallel_trends(adata, target=0, method=method, **KEYS)).assign(
        truth=measured(adata)
    )
    assert table["truth"].between(table["low"], table["high"]).groupby("kind").mean().min() > 0.8
    if method == "default":
        assert np.corrcoef(table["change"], table["truth"])[0, 1] > 0.88


@pytest.mark.parametrize("size", [50, 500])
@pytest.mark.parametrize("n_donors", [2, 3, 5])
def test_no_type_responds_to_nothing(size, n_donors):
    table = by_kind(sw.tl.parallel_trends(blood(fold=1, size=size, n_donors=n_donors), target=0, **KEYS))
    assert table.eval("low > 0 or high < 0").sum() <= 3


def test_a_types_change_is_that_of_its_returned_cells(adata, predicted):
    rows = predicted[predicted.obs["kind"] == "B"]
    table = sw.get.response(rows)
    assert_allclose(table["change"], (rows.X - adata[rows.obs["source_cell"]].X).mean(axis=0), atol=1e-5)
    assert_allclose(table[["change", "low", "high"]], by_kind(predicted).loc["B", ["change", "low", "high"]])


def test_rows_that_are_nearly_all_have_nearly_the_whole_response_where_the_mix_changes():
    predicted = sw.tl.parallel_trends(blood(later_shares=(0.5, 0.3, 0.2), logged=False), target=0, **KEYS)
    assert (predicted.obs["kind"] == "B").mean() > 0.4
    whole, part = (sw.get.response(rows)[["change", "low"]] for rows in (predicted, predicted[1:]))
    assert_allclose(part, whole, atol=0.15)
    assert np.corrcoef(part["change"], whole["change"])[0, 1] > 0.99


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_labels_may_come_later_and_after_saving(predicted, tmp_path):
    saved = predicted.copy()
    kinds = saved.obs.pop("kind").astype(object)
    saved.write_h5ad(tmp_path / "predicted.h5ad")
    saved.write_zarr(tmp_path / "predicted.zarr")
    for again in (read_h5ad(tmp_path / "predicted.h5ad"), read_zarr(tmp_path / "predicted.zarr")):
        again.obs["kind"] = kinds.where(kinds != "T")
        assert_frame_equal(
            by_kind(again), by_kind(predicted).drop("T"), check_dtype=False, check_index_type=False
        )


def test_labels_that_cannot_be_used_are_refused(predicted):
    with pytest.raises(ValueError, match=r"no \.obs column 'type'"):
        sw.get.response(predicted, groupby="type")
    stripped = predicted.copy()
    stripped.obs["gene"] = "a"
    with pytest.raises(ValueError, match="Rename"):
        sw.get.response(stripped, groupby="gene")
    del stripped.layers["trends_change"]
    with pytest.raises(ValueError, match="parallel_trends again"):
        sw.get.response(stripped[:10])


@pytest.mark.parametrize("plot", ["predicted_change", "gene_distributions", "time_course", "prediction"])
def test_plots_compare_like_with_like(adata, predicted, plot):
    plot, (own, observed) = (
        getattr(sw.pl, plot),
        (cells[cells.obs["kind"] == "B"] for cells in (predicted, adata)),
    )
    for rows, real in ((own, observed), (predicted[::3], adata), (predicted, adata[::3])):
        plot(rows, observed=real, show=False)
    for rows, real in ((own, adata), (own[:12], adata), (predicted, observed)):
        with pytest.raises(ValueError, match="Subset observed= and the prediction alike"):
            plot(rows, observed=real, show=False)


def test_plots_of_responses_show_each_type(predicted):
    table = by_kind(predicted)["change"].unstack()
    ax = sw.pl.response(predicted, ["60", "119"], groupby="kind", show=False)
    ax.figure.canvas.draw()
    assert_allclose([dots.get_offsets()[:, 0] for dots in ax.collections[1::2]], table[["60", "119"]])
    ax = sw.pl.response_map(predicted, ["60", "119"], groupby="kind", show=False)
    ax.figure.canvas.draw()
    rows = [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]
    assert_allclose(ax.images[0].get_array(), table.loc[rows, ["60", "119"]])


def test_validation_scores_each_type(adata):
    table = sw.tl.cross_validate(adata, target=[0, 1], groupby="kind", **KEYS)
    means = table.pivot_table("energy_distance", "kind", "method")
    assert (means["parallel trends"] < 0.2 * means["mean shift"]).all()
    assert (means["real halves"].abs() < 0.2 * means["no change"]).all()
    ax = sw.pl.validation(table, groupby="kind", show=False)
    (ours,) = (dots for dots in ax.collections if dots.get_label() == "parallel trends")
    assert_allclose(ours.get_offsets()[:, 0], means["parallel trends"])


@pytest.mark.parametrize("n_donors", [2, 5])
def test_intervals_widen_for_a_type_that_no_reference_has(n_donors):
    adata = blood(n_donors=n_donors, size=400)
    adata = adata[(adata.obs["kind"] == "B") == (adata.obs["donor"] == 0)].copy()
    table = by_kind(sw.tl.parallel_trends(adata, target=0, **KEYS)).assign(truth=measured(adata))
    leading = table.loc[table["change"].nlargest(40).index]
    assert leading["truth"].between(leading["low"], leading["high"]).mean() > 0.85


def test_two_cells_show_no_response(predicted):
    assert not sw.get.response(predicted[:2]).eval("low > 0 or high < 0").any()


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_a_resample_as_large_as_the_whole_is_not_the_whole(predicted):
    rows = np.flatnonzero(predicted.obs["kind"] == "B")
    resampled = sw.get.response(predicted[np.resize(rows, predicted.n_obs)])["change"]
    assert_allclose(resampled, sw.get.response(predicted[rows])["change"], atol=0.15)


def test_labels_that_one_state_lacks_cannot_be_validated(adata):
    with pytest.raises(ValueError, match="both at baseline and later"):
        sw.tl.cross_validate(adata, target=0, groupby="time", **KEYS)
