"""The plots of singular vectors, checked on the data in their artists."""

import warnings
from functools import partial
from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy import sparse
from scipy.spatial.distance import cdist

import sc_wasserstein as sw

# Read as a formula, the first would not parse.
STATES = {"alpha": r"$\x$", "beta": "_beta", "gamma": "Mono/DC"}
COLOURS = ["#112233", "#445566", "#778899"]
PLOTS = {
    "convergence": sw.pl.convergence,
    "gene_distances": sw.pl.gene_distances,
    "cell_distances": lambda adata, **options: sw.pl.cell_distances(adata, "state", **options),
    "gene_map": sw.pl.gene_map,
    "module_scores": lambda adata, **options: sw.pl.module_scores(adata, "state", **options),
    "explanation": lambda adata, **options: sw.pl.explanation(explain(adata), **options),
    "group_distances": lambda adata, **options: sw.pl.group_distances(
        sw.tl.group_distances(adata, groupby="state"), **options
    ),
}
each_plot = pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)


def counts():
    adata = sw.datasets.simulated_response(n_groups=2, n_cells=40, n_genes=80)
    adata.obs["state"] = adata.obs["state"].cat.rename_categories(STATES)
    adata.uns["state_colors"] = COLOURS
    return adata


@pytest.fixture(scope="module")
def fitted():
    adata = counts()
    sw.tl.singular_vectors(adata)
    sw.tl.gene_modules(adata)
    return adata


@pytest.fixture
def adata(fitted):
    return fitted.copy()


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """An empty cell, an empty gene, repeated and odd names and no dense matrix, read back from disk."""
    adata, file = counts(), tmp_path_factory.mktemp("plots") / "awkward.h5ad"
    values = adata.X.toarray()
    values[0] = values[:, -1] = 0
    adata.X = sparse.csr_matrix(values)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        adata.var_names = [rf"_$\x{i // 2}$" for i in range(adata.n_vars)]
        with pytest.warns(sw.DataWarning, match="1 cells"):
            sw.tl.singular_vectors(adata, dense=False)
        sw.tl.gene_modules(adata)
        adata.write_h5ad(file)
        return ad.read_h5ad(file)


def explain(adata, **options):
    return sw.tl.explain_distance(adata, source=STATES["alpha"], target="_beta", groupby="state", **options)


def texts(artists):
    return [text.get_text().replace(r"\$", "$") for text in artists]


def pixels(ax):
    return np.asarray(ax.images[0].get_array())


def bar_colours(ax):
    (bar,) = (pixels(inset).reshape(-1, 4) for inset in ax.child_axes if inset.images)
    return np.array([to_hex(colour) for colour in bar])


def assert_labels_are_apart(ax):
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_visible()]  # without their leaders
    assert len(boxes) > 1
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@each_plot
def test_awkward_results_are_drawn_on_the_given_axes(awkward, plot):
    figure = plt.figure()
    ax = figure.add_axes((0.3, 0.2, 0.4, 0.7))
    assert plot(awkward, ax=ax, show=False) is ax
    assert ax.has_data()
    assert plt.get_fignums() == [figure.number]
    figure.draw_without_rendering()  # parses every label


def test_plots_keep_to_their_own_panels(adata, assert_fit_for_print):
    assert_fit_for_print([partial(plot, adata) for plot in PLOTS.values()])


@each_plot
def test_a_view_is_shown_and_left_a_view(adata, plot, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    view = adata[adata.obs["state"] != "Mono/DC", 5:]
    before = list(view.uns)
    assert plot(view, show=True) is None
    assert shown == [True]
    assert view.is_view
    assert list(view.uns) == before


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr)")
@pytest.mark.parametrize("reader", [ad.read_zarr, ad.experimental.read_lazy])
def test_plots_are_the_same_after_zarr(adata, tmp_path, reader):
    adata.write_zarr(tmp_path / "result.zarr")
    read = reader(tmp_path / "result.zarr")
    for name in ("gene_distances", "cell_distances", "module_scores"):
        np.testing.assert_array_equal(*(pixels(PLOTS[name](data, show=False)) for data in (adata, read)))
    assert sw.pl.convergence(read, show=False).get_title().startswith("Converged")


def test_convergence_shows_the_history(adata):
    record = adata.uns["wsv"]
    figure = sw.pl.convergence(adata, show=False).figure
    lines = {line.get_label(): line.get_ydata() for ax in figure.axes for line in ax.lines}
    np.testing.assert_array_equal(
        lines.pop(f"tol = {record['settings']['tol']:g}"), record["settings"]["tol"]
    )
    names = {"Hilbert distance": "hilbert_distance", "residual": "residual", "λ (genes)": "lambda"}
    for label, name in (names | {"μ (cells)": "mu"}).items():
        np.testing.assert_array_equal(lines[label], record["history"][name])


def test_convergence_puts_zero_and_infinity_on_the_edges(adata):
    adata.uns["wsv"]["history"] = {"hilbert_distance": [np.inf], "residual": [0.0], "mu": [1], "lambda": [1]}
    adata.uns["wsv"]["settings"]["tol"], adata.uns["wsv"]["converged"] = 0, False
    ax = sw.pl.convergence(adata, show=False)
    ax.figure.draw_without_rendering()
    marks = {line.get_marker(): line.get_xydata().tolist() for line in ax.lines}
    assert (marks["^"], marks["v"]) == ([[1, 1]], [[1, 0]])
    assert ax.get_title() == "Ran 1 sweep"


def test_gene_distances_match_their_labels_and_modules(adata):
    adata.uns["wsv_module_colors"] = own = [f"#0000{10 + i}" for i in range(50)]
    ax = sw.pl.gene_distances(adata, adata.var_names[:56:2], show=False)
    names = texts(ax.get_xticklabels())
    assert sorted(names) == sorted(adata.var_names[:56:2])
    np.testing.assert_array_equal(pixels(ax), sw.get.gene_distances(adata, names))
    codes = adata.var.loc[names, "wsv_module"].cat.codes.to_numpy()
    assert list(bar_colours(ax)[codes >= 0]) == [own[code] for code in codes[codes >= 0]]
    assert np.count_nonzero(np.diff(codes)) == len(set(codes)) - 1


def test_without_modules_the_clearest_genes_are_put_in_order(adata):
    del adata.var["wsv_module"]
    shuffled = adata[:, np.random.default_rng(0).permutation(adata.n_vars)]
    names = texts(sw.pl.gene_distances(shuffled, n_genes=30, show=False).get_yticklabels())
    assert set(names) == set(adata.var["wsv_signal"].nlargest(30).index)
    markers = adata.var.loc[names, "marker_of"].to_numpy()
    markers = markers[markers != "none"]
    assert (markers[1:] != markers[:-1]).sum() == 2
    assert set(texts(sw.pl.gene_map(adata, show=False).texts)) <= set(adata.var_names)


@pytest.mark.filterwarnings("ignore:.* names are not unique")
@pytest.mark.parametrize("repeated", [False, True])
def test_cell_distances_are_blocks_under_the_objects_colours(adata, repeated):
    if repeated:
        adata.obs_names = [f"cell{i % 50}" for i in range(adata.n_obs)]
    ax = sw.pl.cell_distances(adata, "state", show=False)
    colours = bar_colours(ax)
    assert (colours[1:] != colours[:-1]).sum() == 2
    assert texts(ax.texts) == [list(STATES.values())[COLOURS.index(colour)] for colour in pd.unique(colours)]
    for state, colour in zip(STATES.values(), COLOURS, strict=True):
        block, cells = colours == colour, (adata.obs["state"] == state).to_numpy()
        np.testing.assert_array_equal(
            np.sort(pixels(ax)[np.ix_(block, block)], axis=None),
            np.sort(adata.obsp["wsv"][np.ix_(cells, cells)], axis=None),
        )


def test_a_sample_of_cells_keeps_rare_groups_and_drops_empty_cells(awkward):
    assert np.isfinite(pixels(sw.pl.cell_distances(awkward, show=False))).sum() == (awkward.n_obs - 1) ** 2
    awkward.obs["kind"] = ["common"] * (awkward.n_obs - 2) + [None, "rare"]
    ax = sw.pl.cell_distances(awkward, "kind", n_cells=20, show=False)
    assert 20 <= len(pixels(ax)) <= 22
    assert sorted(texts(ax.texts)) == ["common", "rare"]


def test_labels_of_many_small_groups_are_moved_apart(adata):
    adata.obs["clone"] = np.minimum(np.arange(adata.n_obs), 45)
    assert_labels_are_apart(sw.pl.cell_distances(adata, "clone", show=False))


def test_gene_map_keeps_modules_together_and_labels_apart(adata):
    ax = sw.pl.gene_map(adata, show=False)
    points, colours = ax.collections[0].get_offsets(), ax.collections[0].get_facecolors()
    modules = adata.var.sort_values("wsv_signal", ascending=False)["wsv_module"].cat.codes.to_numpy()
    members, modules = points[modules >= 0], modules[modules >= 0]
    assert len(set(modules)) >= 3
    assert len(members) > 30
    assert (modules[np.argsort(cdist(members, members), axis=1)[:, 1]] == modules).mean() > 0.9
    assert_labels_are_apart(ax)
    for text in ax.texts:
        module, gene = text.get_text().split(": ")
        assert gene == adata.var.loc[adata.var["wsv_module"] == module, "wsv_signal"].idxmax()
        assert to_hex(colours[cdist([text.xy], points).argmin()]) == text.get_color()


@pytest.mark.parametrize("n_genes", [2, 3, 20])
def test_gene_map_adds_the_genes_that_are_named(adata, n_genes):
    faintest = adata.var["wsv_signal"].idxmin()
    ax = sw.pl.gene_map(adata, faintest, n_genes=n_genes, show=False)
    assert [text.split(": ")[-1] for text in texts(ax.texts)] == [faintest]
    assert np.isfinite(ax.collections[0].get_offsets()).sum() == 2 * (n_genes + 1)


def test_module_scores_are_group_means_named_by_top_genes(adata):
    ax = sw.pl.module_scores(adata, "state", show=False)
    assert texts(ax.get_xticklabels()) == list(STATES.values())
    for title, row in zip(texts(ax.get_yticklabels()), pixels(ax), strict=True):
        module, genes = title.split(": ")
        signal = adata.var.loc[adata.var["wsv_module"] == module, "wsv_signal"]
        assert genes.split(", ") == list(signal.nlargest(2).index)
        scores = adata.obsm["wsv_module_scores"][module]
        means = [scores[adata.obs["state"] == state].mean() for state in STATES.values()]
        np.testing.assert_allclose(row, means, atol=1e-5)


@pytest.mark.parametrize("column", ["pseudotime", "rank"])
def test_module_scores_follow_a_continuous_axis(adata, column):
    rank = np.random.default_rng(0).permutation(adata.n_obs)
    adata.obs["rank"], adata.obs["pseudotime"] = rank, np.where(rank == 0, np.inf, rank**2.0)
    scores = adata.obsm["wsv_module_scores"]
    scores["M0"], scores["M1"] = rank / 100, -rank / 100
    ax = sw.pl.module_scores(adata, column, modules=["M0", "M1"], show=False)
    falling, rising = np.asarray(ax.collections[0].get_array())
    assert [name[:2] for name in texts(ax.get_yticklabels())] == ["M1", "M0"]
    assert (np.diff(rising) > 0).all()
    np.testing.assert_allclose(falling, -rising)
    assert ax.get_xlim()[1] == adata.obs[column][rank > 0].max()
    assert ax.figure.get_figwidth() < 4


def test_cells_are_arranged_along_a_continuous_column_in_a_few_bins(adata):
    adata.obs["time"] = np.random.default_rng(0).random(adata.n_obs)
    ax = sw.pl.cell_distances(adata, "time", n_cells=40, show=False)
    ends = [float(text.strip("]").split(", ")[1]) for text in texts(ax.texts)]
    assert pixels(ax).shape == (40, 40)
    np.testing.assert_allclose(ends, adata.obs["time"].quantile(np.arange(1, 11) / 10), atol=1e-3)


def test_a_rare_groups_peak_stays_on_the_colour_scale(adata):
    adata.obsm["wsv_module_scores"]["M0"] = 12.0 * (adata.obs["state"] == "_beta")
    assert sw.pl.module_scores(adata, "state", show=False).images[0].get_clim() == (-12, 12)


@pytest.mark.filterwarnings("ignore:The set_bad function")  # from scanpy
@pytest.mark.parametrize(("n_groups", "styled"), [(3, False), (15, False), (3, True), (25, True)])
def test_groups_get_the_colours_that_scanpy_gives_them(adata, n_groups, styled):
    adata.obs["group"] = pd.Categorical([f"g{i % n_groups}" for i in range(adata.n_obs)])
    with plt.rc_context():
        if styled:
            sc.pl.set_rcParams_scanpy()
        ours = bar_colours(sw.pl.cell_distances(adata, "group", show=False))
        sc.pl.embedding(adata, "X_wsv", color="group", show=False)
        theirs = bar_colours(sw.pl.cell_distances(adata, "group", show=False))
    assert set(theirs) == set(map(to_hex, adata.uns["group_colors"]))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["gene_map", "gene_distances", "module_scores"])
def test_genes_go_by_their_symbols(adata, name):
    adata.var["symbol"] = [f"S{i // 2}" for i in range(adata.n_vars)]
    chosen = {} if name == "module_scores" else {"genes": ["S1", "S9"]}
    ax = PLOTS[name](adata, gene_symbols="symbol", show=False, **chosen)
    written = " ".join(texts([*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels()]))
    assert "gene" not in written
    assert written.count("S") >= 4


@pytest.mark.filterwarnings("ignore::sc_wasserstein.DataWarning")
def test_noise_is_drawn_without_modules():
    noise = ad.AnnData(np.random.default_rng(0).poisson(2, (80, 40)))
    noise.obs["state"] = np.resize(list(STATES.values()), 80)
    sw.tl.singular_vectors(noise)
    sw.tl.gene_modules(noise)
    for name in PLOTS.keys() - {"module_scores"}:
        PLOTS[name](noise, show=False).figure.draw_without_rendering()
    with pytest.raises(ValueError, match="no modules"):
        sw.pl.module_scores(noise, "state")


def test_a_sample_of_cells_may_be_unseeded(adata):
    first, second = (sw.pl.cell_distances(adata, n_cells=9, random_state=None, show=False) for _ in range(2))
    assert not np.array_equal(pixels(first), pixels(second))


def test_small_changes_in_expression_keep_a_digit():
    moves = {"source": ["a"], "target": ["x"], "source_change": -0.04, "target_change": 0.016}
    ax = sw.pl.explanation(pd.DataFrame(moves).assign(mass=1, share=1), show=False)
    assert texts(ax.texts) == ["a (−0.04)", "x (+0.02)"]


def test_ribbons_join_the_leading_nodes_and_are_as_wide_as_their_share():
    table = pd.DataFrame({"source": list("abbc"), "target": list("xxyy"), "share": [0.2, 0.3, 0.4, 0.1]})
    table = table.assign(mass=1.0, source_change=[-1, -2, -2, 0], target_change=[3, 3, 0.5, 0.5])
    ax = sw.pl.explanation(table, n=2, show=False)
    assert texts(ax.texts) == ["b (−2.0)", "a (−1.0)", "x (+3.0)", "y (+0.5)"]
    assert "90% of the distance (left), 100% (right)" in ax.get_xlabel()
    nodes = dict(zip("baxy", (patch.get_bbox() for patch in ax.patches), strict=True))
    whole, found = nodes["x"].height + nodes["y"].height, {}
    for ribbon in ax.collections:
        x, y = ribbon.get_paths()[0].vertices.T
        left, right = y[x == x.min()], y[x == x.max()]
        source = next(name for name in "ab" if nodes[name].containsy(left.mean()))
        target = next(name for name in "xy" if nodes[name].containsy(right.mean()))
        found[source + target] = np.ptp(left) / whole
    assert found == pytest.approx({"ax": 0.2, "bx": 0.3, "by": 0.4})


@pytest.mark.parametrize("by", ["gene", "module"])
def test_explanation_colours_modules_as_the_gene_map_does(adata, by):
    ax = sw.pl.explanation(explain(adata, by=by), show=False)
    name = texts(ax.texts)[0].split()[0]
    module = name if by == "module" else adata.var.loc[name, "wsv_module"]
    labels = sw.pl.gene_map(adata, show=False).texts
    assert to_hex(ax.patches[0].get_facecolor()) == labels[int(module[1:])].get_color()
    assert ax.get_title().endswith("→ _beta")
    assert_labels_are_apart(ax)


def test_group_distances_put_similar_groups_side_by_side():
    places = pd.Series({"a": 0.0, "d": 9, "b": 1, "c": 7})
    table = pd.DataFrame(abs(places.to_numpy()[:, None] - places.to_numpy()), places.index, places.index)
    ax = sw.pl.group_distances(table, show=False)
    names = texts(ax.get_yticklabels())
    assert "".join(names) in ("abcd", "dcba")
    np.testing.assert_array_equal(pixels(ax), table.loc[names, names])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: sw.pl.convergence(adata, key="other"), "key_added='other'"),
        (lambda adata: sw.pl.gene_map(adata, "gene1x"), "no gene 'gene1x'"),
        (lambda adata: sw.pl.gene_distances(adata, n_genes=1), "at least 2"),
        (lambda adata: sw.pl.gene_distances(adata, []), "nothing to show"),
        (lambda adata: sw.pl.cell_distances(adata, "stat"), "Available: .*'state'"),
        (lambda adata: sw.pl.module_scores(adata, "stat"), "Available: .*'state'"),
        (lambda adata: sw.pl.explanation(adata), "sw.tl.explain_distance"),
        (lambda adata: sw.pl.explanation(explain(adata).iloc[:0]), "no mass moves"),
        (lambda adata: sw.pl.group_distances(explain(adata)), "sw.tl.group_distances"),
    ],
)
def test_mistakes_are_explained_and_leave_no_figure(adata, call, message):
    with pytest.raises(ValueError, match=message):
        call(adata)
    assert plt.get_fignums() == []
