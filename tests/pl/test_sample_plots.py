"""The plots of a comparison of samples, by the data in their artists."""

from functools import partial

import anndata as ad
import numpy as np
import pytest
from cohorts import DESIGN, SHIFTED, cohort, samples_of
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose

import sc_wasserstein as sw


@pytest.fixture(scope="module")
def adata(tmp_path_factory):
    """Saved and read again, with labels that matplotlib would take for formulas, or hide."""
    samples = samples_of(14, paired=True, n_cells=100)
    samples["dose"] = np.where(samples["donor"] == "d2", 0, 1)
    adata = cohort(samples, mass={"B": 0.2}, shift={"A": 3, "C": 3})
    adata.obs["type"] = adata.obs["type"].replace({"D": r"$\D$"})
    adata.obs["run"] = "_" + adata.obs["run"]
    sw.tl.compare_samples(
        adata, **DESIGN, donor_key="donor", batch_key="run", use_rep="X_true", groupby="type"
    )
    adata.write_h5ad(file := tmp_path_factory.mktemp("cohort") / "cohort.h5ad")
    return ad.read_h5ad(file)


def points_of(ax):
    return [part for part in ax.collections if isinstance(part, PathCollection) and len(part.get_offsets())]


def test_the_map_has_each_sample_in_the_colour_of_its_label(adata):
    adata, samples = adata.copy(), sw.get.samples(adata)
    adata.uns["run_colors"] = ["#112233", "#aabbcc"]
    ax = sw.pl.sample_map(adata, "run", show=False)
    (points,) = points_of(ax)
    assert_allclose(points.get_offsets(), samples.obsm["X_wsv"][:, :2])
    assert list(map(to_hex, points.get_facecolors())) == [
        adata.uns["run_colors"][c] for c in samples.obs["run"].cat.codes
    ]
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()] == ["_r0", "_r1"]
    assert_allclose(points_of(sw.pl.sample_map(adata, "age", show=False))[0].get_array(), samples.obs["age"])
    with pytest.raises(ValueError, match="constant within samples"):
        sw.pl.sample_map(adata, "type")


def test_distances_and_their_bars_are_in_the_order_of_the_names(adata):
    ax = sw.pl.sample_distances(adata, ["status", "age"], show=False)
    samples = sw.get.samples(adata)[[label.get_text() for label in ax.get_xticklabels()]]
    assert_allclose(ax.images[0].get_array(), samples.obsp["wsv"])
    bar = ax.child_axes[1].images[0].get_array()[:, 0]
    assert len(set(zip(map(to_hex, bar), samples.obs["status"], strict=True))) == 2


def test_each_sample_is_a_point_in_each_group(adata):
    samples = sw.get.samples(adata)[:, ["B", "A"]]
    for plot, values in ((sw.pl.abundance, 100 * samples.X), (sw.pl.shifts, samples.layers["shift"])):
        for points, status in zip(
            points_of(plot(adata, ["B", "A"], show=False)), ("healthy", "ill"), strict=True
        ):
            x, y = points.get_offsets().T
            assert_allclose(x, np.asarray(values)[samples.obs["status"] == status].ravel())
            assert_allclose(y.round(), np.tile([0, 1], 7))


def test_positions_part_only_where_there_is_a_shift(adata):
    samples = sw.get.samples(adata)
    means = samples.to_df("shift").groupby(samples.obs["status"], observed=True).mean()
    gaps = means.loc["ill"] - means.loc["healthy"]
    assert gaps["A"] == pytest.approx(samples.var.loc["A", "shift"], rel=0.1)
    assert abs(gaps[r"$\D$"]) < 0.3


def test_the_genes_and_the_unusual_donor_are_shown(adata):
    ax = sw.pl.gene_shifts(adata, "A", n_genes=12, show=False)
    assert {label.get_text() for label in ax.get_yticklabels()} == set(SHIFTED)
    assert sw.pl.gene_shifts(adata, show=False).get_title().split(":")[0] in ("A", "C")
    usual, unusual = points_of(sw.pl.donor_responses(adata, show=False))
    assert len(usual.get_offsets()) == 6
    assert unusual.get_offsets()[0, 0] == pytest.approx(0, abs=0.15)


def test_plots_are_fit_for_print(adata, assert_fit_for_print):
    plots = [sw.pl.sample_map, sw.pl.sample_distances, sw.pl.abundance, sw.pl.shifts, sw.pl.donor_responses]
    assert_fit_for_print([*(partial(plot, adata) for plot in plots), partial(sw.pl.gene_shifts, adata, "A")])


def test_long_names_and_numbers_leave_the_panel_its_room():
    adata = cohort(mass={"A": 10})
    adata.obs["status"] = adata.obs["status"].replace(
        {"healthy": "healthy control", "ill": "severe infection"}
    )
    adata.obs["type"] = adata.obs["type"].replace({"A": "CD14+ classical monocytes, activated", "B": "3"})
    design = DESIGN | {"control": "healthy control"}
    sw.tl.compare_samples(adata, **design, use_rep="X_true", groupby="type")
    for plot in (sw.pl.abundance, sw.pl.shifts, sw.pl.gene_shifts):
        ax = plot(adata, show=False)
        ax.figure.canvas.draw()
        assert ax.bbox.width / ax.figure.dpi > 1.2
        assert not any(
            text.get_window_extent().overlaps(ax.get_legend().get_window_extent()) for text in ax.texts
        )
    assert "steadiest states" in sw.pl.abundance(adata, [3], show=False).get_xlabel()

    adata.obs["status"] = adata.obs["status"].str.upper()
    with pytest.raises(ValueError, match="renamed"):
        sw.pl.abundance(adata, show=False)
