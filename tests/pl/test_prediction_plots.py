from functools import partial
from itertools import permutations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sc_wasserstein as sw

KEYS = {"group_key": "group", "condition_key": "time", "n_steps": 2, "n_jobs": 1}
SCREEN = {"group_key": "line", "condition_key": "guide", "control": "ctrl", "n_steps": 2, "n_jobs": 1}
# As formulas, these would not parse.
TARGET, REFERENCE, GENE = r"$\a$/DC", r"$\b$", r"$\c$"
ALONE = [
    sw.pl.response,
    sw.pl.response_map,
    sw.pl.velocity,
    sw.pl.reference_weights,
    sw.pl.gene_effects,
    sw.pl.population_effects,
]
COMPARED = [sw.pl.prediction, sw.pl.gene_distributions, sw.pl.predicted_change, sw.pl.time_course]


@pytest.fixture(scope="module")
def adata():
    group, time, _ = np.indices((3, 3, 25)).reshape(3, -1)
    values = np.random.default_rng(0).normal(group[:, None] + time[:, None] * [3, 1, 0, -1])
    obs = pd.DataFrame({"group": np.array([TARGET, REFERENCE, "other"])[group], "time": 24.0 * time})
    var = pd.DataFrame(index=[GENE, "b", "c", "d"])
    return ad.AnnData(values, obs=obs.rename(index=str), var=var, obsm={"X_own": values[:, :2].copy()})


@pytest.fixture(scope="module")
def predicted(adata):
    return sw.tl.parallel_trends(adata, target=TARGET, use_rep="X_own", **KEYS)


@pytest.fixture(scope="module")
def result(adata):
    return sw.tl.treatment_effect(adata, target=TARGET, treated_from=48, **KEYS)


@pytest.fixture(scope="module")
def table(adata):
    return sw.tl.cross_validate(adata, **KEYS)


@pytest.fixture(scope="module")
def screen():
    """Counts of four lines, in which each of two knock-outs triples one gene and the third does nothing."""
    line, guide, _ = np.indices((4, 4, 30)).reshape(3, -1)
    rates = np.where((guide[:, None] == np.arange(12)) & np.isin(guide, [1, 2])[:, None], 24, 8)
    obs = pd.DataFrame({"line": line + 1, "guide": np.array(["ctrl", "a", "b", "null"])[guide]})
    var = pd.DataFrame({"symbol": [f"S{i}" for i in range(12)]}, index=[f"ENSG{i}" for i in range(12)])
    return ad.AnnData(np.random.default_rng(0).poisson(rates), obs=obs.rename(index=str), var=var)


@pytest.fixture(scope="module")
def screened(screen):
    return sw.tl.parallel_trends(screen, target=[1, 2], **SCREEN)


def names(ticks):
    return [tick.get_text() for tick in ticks]


def drawing(ax):
    """All the numbers behind a plot."""
    parts = [*(c.get_offsets() for c in ax.collections), *(image.get_array() for image in ax.images)]
    return np.concatenate([np.ravel(part) for part in [*parts, [bar.get_width() for bar in ax.patches]]])


def points(ax):
    return {c.get_label(): np.asarray(c.get_offsets()) for c in ax.collections if c.get_label()[0] != "_"}


def test_prediction_shows_baseline_prediction_and_truth(adata, predicted):
    drawn = points(sw.pl.prediction(predicted, observed=adata, state=24, show=False))
    assert_allclose(drawn["baseline"], adata.obsm["X_own"][:25])
    assert_allclose(drawn["observed"], adata.obsm["X_own"][25:50])
    assert_allclose(drawn["predicted"], predicted.obsm["X_own"][:25])
    assert points(sw.pl.prediction(predicted, observed=adata[:25], show=False)).keys() == {
        "baseline",
        "predicted",
    }


def test_real_cells_are_placed_in_the_predictions_own_components():
    counts = sw.datasets.simulated_response(n_groups=2, n_cells=25, n_genes=20)
    predicted = sw.tl.parallel_trends(counts, group_key="group", target="g0", condition_key="condition")
    unchanged = counts[:25].copy()
    unchanged.obs["condition"] = "stim"
    drawn = points(sw.pl.prediction(predicted, observed=unchanged, show=False))
    assert_allclose(drawn["observed"], drawn["baseline"], atol=1e-5)


def test_the_first_axis_shows_the_whole_mean_change(adata):
    predicted = sw.tl.parallel_trends(adata, target=TARGET, **KEYS)
    drawn = points(sw.pl.prediction(predicted, show=False))
    length = np.linalg.norm(predicted.X[25:].mean(axis=0) - adata.X[:25].mean(axis=0))
    assert_allclose((drawn["predicted"] - drawn["baseline"]).mean(axis=0), [length, 0], atol=1e-5)


@pytest.mark.parametrize(("source", "other"), list(permutations(range(3), 2)))
def test_observed_cells_in_other_units_are_refused(source, other):
    counts = sw.datasets.simulated_response(n_groups=2, n_cells=25, n_genes=200)
    values = counts.X.toarray() * (np.arange(200) % 3 == 0)
    forms = [ad.AnnData(x, obs=counts.obs) for x in (values, np.log1p(values), np.log1p(values) - 1)]
    predicted = sw.tl.parallel_trends(forms[source], target="g0", **KEYS | {"condition_key": "condition"})
    for plot in (sw.pl.prediction, sw.pl.gene_distributions, sw.pl.predicted_change, sw.pl.time_course):
        with pytest.raises(ValueError, match="Pass observed= in the units"):
            plot(predicted, observed=forms[other], show=False)


def test_arrows_lead_from_baseline_to_prediction(predicted):
    arrows = sw.pl.velocity(predicted, show=False).collections[-1]
    assert_allclose(np.column_stack([arrows.X + arrows.U, arrows.Y + arrows.V]), predicted.obsm["X_own"][25:])


def test_gene_distributions_mark_the_means(adata, predicted):
    drawn = points(sw.pl.gene_distributions(predicted, ["d", "b"], observed=adata, show=False))
    for role, values in {
        "baseline": adata.X[:25],
        "predicted": predicted.X[25:],
        "observed": adata.X[50:75],
    }.items():
        assert_allclose(drawn[role][:, 1], values.mean(axis=0)[[3, 1]], atol=1e-5)


def test_predicted_change_has_a_point_for_each_gene(adata, predicted):
    drawn = sw.pl.predicted_change(predicted, observed=adata, show=False).collections[0].get_offsets()
    later = np.array([adata.X[50:75].mean(axis=0), predicted.X[25:].mean(axis=0)])
    assert_allclose(drawn.T, later - adata.X[:25].mean(axis=0), atol=1e-5)


def test_time_course_follows_the_gene_that_changes_most(adata, predicted):
    forecast, truth = sw.pl.time_course(predicted, observed=adata, show=False).lines
    assert_allclose(
        truth.get_xydata().T, [[0, 24, 48], adata.X[:75, 0].reshape(3, 25).mean(axis=1)], atol=1e-5
    )
    assert_allclose(forecast.get_ydata()[1:], predicted.X[:, 0].reshape(2, 25).mean(axis=1), atol=1e-5)


@pytest.mark.parametrize("kept", [24, 48])
def test_time_course_draws_the_states_that_are_left(adata, predicted, kept):
    part = predicted[predicted.obs["time"] == kept]
    forecast, truth = sw.pl.time_course(part, observed=adata, show=False).lines
    assert_allclose(forecast.get_xydata()[1:], [[kept, part.X[:, 0].mean()]], atol=1e-5)
    assert truth.get_xdata().tolist() == [0, 24, 48]


def test_the_default_state_is_the_last_that_the_chosen_target_has(adata):
    both = sw.tl.parallel_trends(adata, target=[TARGET, "other"], **KEYS)
    part = both[(both.obs["group"] == TARGET) | (both.obs["time"] == 24)]
    assert sw.pl.velocity(part, group="other", show=False).get_title() == "other: 0.0 → 24.0"


def test_the_plane_shows_the_cells_in_x(screen, screened):
    as_real = ad.AnnData(screened.X, obs=screened.obs[["line", "guide"]], var=screened.var)
    drawn = points(sw.pl.prediction(screened, observed=as_real, group=2, state="a", show=False))
    arrows = sw.pl.velocity(screened, group=2, state="a", show=False).collections[-1]
    assert_allclose(drawn["predicted"], drawn["observed"], atol=1e-4)
    assert_allclose(np.column_stack([arrows.X + arrows.U, arrows.Y + arrows.V]), drawn["observed"], atol=1e-4)


def test_a_chosen_group_and_state_plot_as_they_do_alone(screen, screened):
    alone = sw.tl.parallel_trends(screen, target=2, **SCREEN)
    alone = alone[alone.obs["guide"] == "a"]
    plots = [sw.pl.response, sw.pl.response_map, sw.pl.velocity, sw.pl.reference_weights]
    for plot in plots + [partial(plot, observed=screen) for plot in COMPARED[:3]]:
        chosen = plot(screened, group=2, state="a", show=False)
        assert_allclose(drawing(chosen), drawing(plot(alone, show=False)), atol=1e-6)
    with pytest.raises(ValueError, match="no time course"):
        sw.pl.time_course(screened, observed=screen)


def test_a_few_genes_of_counts_plot_as_they_did_among_all(screen, screened):
    genes = ["ENSG1", "ENSG7"]
    for plot in (
        partial(sw.pl.gene_distributions, genes=genes, observed=screen),
        partial(sw.pl.response, genes=genes),
        partial(sw.pl.prediction, observed=screen),
    ):
        whole, part = (plot(result, state="a", show=False) for result in (screened, screened[:, genes]))
        assert_allclose(drawing(part), drawing(whole), atol=1e-5)


def test_response_draws_the_table(screened):
    table = sw.get.response(screened, level=0.8).query("group == 2 and state == 'b'").set_index("gene")
    ax = sw.pl.response(screened, group=2, state="b", n_genes=4, level=0.8, show=False)
    genes = names(ax.get_yticklabels())
    assert set(genes) == set(table["change"].abs().nlargest(4).index)
    assert points(ax)["excludes zero"][0].tolist() == [table.loc["ENSG2", "change"], 0]
    for (low, row), (high, _) in (line for lines in ax.collections[::2] for line in lines.get_segments()):
        assert_allclose([low, high], table.loc[genes[int(row)], ["low", "high"]].astype(float))


def test_response_map_puts_perturbations_against_their_own_genes(screened):
    ax = sw.pl.response_map(screened, group=1, n_genes=2, show=False)
    rows, columns = names(ax.get_yticklabels()), names(ax.get_xticklabels())
    assert (rows[-1], set(zip(rows, columns, strict=False))) == ("null", {("a", "ENSG1"), ("b", "ENSG2")})
    table = (
        sw.get.response(screened).query("group == 1").pivot(index="state", columns="gene", values="change")
    )
    assert_allclose(ax.images[0].get_array(), table.loc[rows, columns])
    dots = ax.collections[0].get_offsets().tolist()
    assert [0, 0] in dots
    assert all(row != 2 for _, row in dots)
    assert len(sw.pl.response_map(screened, show=False).get_yticklabels()) == 6


def test_genes_go_by_their_symbols(adata, result):
    result = result.copy()
    result.var["symbol"] = ["S0", "S1", "S1", "S3"]
    plots = [sw.pl.response, sw.pl.response_map, sw.pl.gene_effects]
    for plot in plots + [partial(plot, observed=adata) for plot in COMPARED[1:]]:
        ax = plot(result, gene_symbols="symbol", show=False)
        assert "S0" in " ".join(names([*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels(), ax.title]))
    ax = sw.pl.time_course(result, "S3", observed=adata, gene_symbols="symbol", show=False)
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(adata.X[50:75, 3].mean())


def test_validation_of_one_group_has_a_row_for_each_state(table):
    ax = sw.pl.validation(table, group="other", show=False)
    expected = table.query("group == 'other' and method == 'parallel trends'")
    assert_allclose(points(ax)["parallel trends"][:, 0], expected["energy_distance"])
    assert len(points(sw.pl.validation(table, group="other", state=48, show=False))["no change"]) == 1


def test_validation_shows_every_method_in_each_state(table):
    ax = sw.pl.validation(table, "w2", show=False)
    ax.figure.canvas.draw()
    assert names(ax.get_yticklabels())[-2:] == ["other: 24.0", "other: 48.0"]
    for method, rows in table.groupby("method"):
        assert_allclose(points(ax)[method][:, 0], rows["w2"])


def test_weights_are_sorted(predicted):
    widths = [bar.get_width() for bar in sw.pl.reference_weights(predicted, show=False).patches]
    assert_allclose(widths, sorted(predicted.uns["parallel_trends"]["weights"]["weight"], reverse=True))


def test_effects_are_drawn_from_their_tables(result):
    tables = result.uns["treatment_effect"]
    drawn = np.vstack(list(points(sw.pl.gene_effects(result, show=False)).values()))
    assert_allclose(sorted(drawn[:, 0]), sorted(tables["genes"].query("period == 'post'")["effect"]))
    drawn = points(sw.pl.population_effects(result, show=False))
    assert_allclose(
        [drawn["before treatment"][0, 1], drawn["treated"][0, 1]], tables["populations"]["energy_distance"]
    )


@pytest.mark.filterwarnings("ignore:.*zarr v[23]", "ignore:Consolidated metadata")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_saved_results_plot_with_literal_labels(adata, result, kind, tmp_path):
    getattr(result.copy(), f"write_{kind}")(tmp_path / f"result.{kind}")
    saved = getattr(ad, f"read_{kind}")(tmp_path / f"result.{kind}")
    assert_allclose(saved.X, result.X)
    figure, grid = plt.subplots(2, 5)
    for plot, ax in zip(ALONE + COMPARED, grid.flat, strict=True):
        assert plot(saved, ax=ax, show=False, **({"observed": adata} if plot in COMPARED else {})) is ax
    figure.canvas.draw()


def test_plots_keep_to_their_own_panels(adata, result, table, assert_fit_for_print):
    plots = [partial(plot, result) for plot in ALONE] + [partial(sw.pl.validation, table)]
    assert_fit_for_print(plots + [partial(plot, result, observed=adata) for plot in COMPARED])


def test_mistakes_are_explained(adata, predicted, table):
    for message, plot in {
        r"sw\.tl\.parallel_trends returns": lambda: sw.pl.velocity(adata),
        r"sw\.tl\.treatment_effect returns": lambda: sw.pl.gene_effects(predicted),
        r"sw\.tl\.cross_validate returns": lambda: sw.pl.validation(adata.obs),
        "Available: 'energy_distance'": lambda: sw.pl.validation(table, "energy"),
        "Available: '24.0', '48.0'": lambda: sw.pl.velocity(predicted, state=0),
        "no gene 'e'": lambda: sw.pl.time_course(predicted, "e", observed=adata),
        "has no cells of": lambda: sw.pl.predicted_change(predicted, observed=adata[:25]),
        "different genes": lambda: sw.pl.predicted_change(predicted, observed=adata[:, :2]),
    }.items():
        with pytest.raises(ValueError, match=message):
            plot()


def test_doses_that_would_overlap_are_spaced_evenly(adata):
    adata = adata.copy()
    adata.obs["time"] = adata.obs["time"].map({0: 0, 24: 0.005, 48: 0.5})
    ax = sw.pl.time_course(sw.tl.parallel_trends(adata, target=TARGET, **KEYS), observed=adata, show=False)
    assert list(ax.lines[0].get_xdata()) == [0, 1, 2]
    assert names(ax.get_xticklabels()) == ["0.0", "0.005", "0.5"]
    assert "middle half of cells" in names(ax.get_legend().get_texts())
