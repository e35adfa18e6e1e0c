"""Depth, mix, plates and unmeasured genes are neither effects nor responses, and hide none."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose

import sc_wasserstein as sw
from sc_wasserstein._gaps import measured_genes

KEYS = {"group_key": "group", "condition_key": "state", "n_jobs": 1}
N_GENES = 240
GENES = np.arange(N_GENES)
LEVELS = np.random.default_rng(0).lognormal(0, 1.1, N_GENES)
#: Each of two types has its markers, and its own genes that a stimulus induces.
MARKERS, INDUCED = (np.array([first == GENES // 20, first + 1 == GENES // 20]) for first in (0, 2))


def experiment(n_groups=2, *, size=300, shares=0.5, capture=1.0, fold=1, seed=0):
    """Counts of groups before and after. `shares` and `capture` have a row for each population."""
    rng, n_populations = np.random.default_rng(seed), 2 * n_groups
    population = np.arange(n_populations).repeat(size)
    group, state = np.divmod(population, 2)
    kind = (rng.random(len(group)) < np.broadcast_to(shares, n_populations)[population]).astype(int)
    rates = LEVELS * np.where(MARKERS[kind], 10, 1) * np.where(INDUCED[kind] & (state[:, None] == 1), fold, 1)
    depths = rng.lognormal(np.log(500 + 500 * kind), 0.2)
    rates *= (depths / rates.sum(axis=1))[:, None]
    counts = rng.poisson(rates * np.broadcast_to(capture, (n_populations, N_GENES))[population])
    return AnnData(
        counts.astype(np.float32), obs=pd.DataFrame({"group": group, "state": state}).rename(index=str)
    )


def effects(adata, **options):
    return sw.tl.treatment_effect(adata, target=0, **KEYS | options).uns["treatment_effect"]


def response(adata, **options):
    return sw.get.response(sw.tl.parallel_trends(adata, target=0, **KEYS | options))


def n_found(record):
    return (record["genes"]["q_value"] < 0.05).sum()


def scaled(counts, total=1e4):
    return total * counts / counts.sum(axis=1, keepdims=True)


def corrected(counts):
    return counts * np.random.default_rng(0).uniform(0.8, 1, counts.shape)


FORMS = {
    "counts": lambda x: x,
    "CPM": lambda x: scaled(x, 1e6),
    "log2 CPM": lambda x: np.log2(1 + scaled(x, 1e6)),
    "logarithms": lambda x: np.log1p(scaled(x)),
    "rounded logarithms": lambda x: np.log1p(scaled(x)).round(2),
    "logarithms of some genes": lambda x: np.log1p(scaled(x))[:, ::2],
    "logarithms without size factors": np.log1p,
    "logarithms of corrected counts": lambda x: np.log1p(scaled(corrected(x))),
}


def in_form(adata, form):
    return AnnData(FORMS[form](adata.X), obs=adata.obs)


@pytest.mark.parametrize("size", [100, 600])
@pytest.mark.parametrize(
    "shares",
    [
        (0.2, 0.2, 0.3, 0.3),
        (0.2, 0.2, 0.6, 0.6),
        (0.6, 0.6, 0.1, 0.1),
        (0.5, 0.2, 0.5, 0.2),
        (0.2, 0.5, 0.7, 0.3),
    ],
)
def test_no_mix_is_an_effect_on_genes(shares, size):
    assert n_found(effects(experiment(size=size, shares=shares, fold=8))) <= 3


@pytest.mark.parametrize(("shares", "differs"), [((0.2, 0.2, 0.6, 0.6), False), ((0.5, 0.2, 0.5, 0.5), True)])
def test_populations_differ_only_if_the_mix_changes_in_the_target_alone(shares, differs):
    p_value = effects(experiment(shares=shares, fold=8))["populations"]["p_value"][0]
    assert (p_value < 0.01) == differs


@pytest.mark.parametrize("depth", [0.5, 0.85])
@pytest.mark.parametrize("form", FORMS)
def test_depth_is_no_effect_and_hides_none(form, depth):
    capture, planted = np.ones((4, N_GENES)), 100 + 2 * np.argsort(-LEVELS[100::2])[5:10]
    capture[1], capture[1, planted] = depth, 0.4 * depth
    adata = experiment(size=600, capture=capture)
    genes = effects(in_form(adata, form))["genes"]
    is_planted = np.isin(GENES, planted)[:: N_GENES // len(genes)]
    assert (genes["q_value"][is_planted] < 0.05).all()
    assert (genes["q_value"][~is_planted] < 0.05).sum() <= 2


@pytest.mark.parametrize("form", FORMS)
def test_depth_is_no_response_and_the_units_stay(form):
    adata = in_form(experiment(4, capture=np.tile([[1], [0.5]], (4, 1))), form)
    predicted = sw.tl.parallel_trends(adata, target=0, **KEYS)
    assert sw.get.response(predicted).eval("low > 0 or high < 0").sum() <= 2
    assert predicted.X.mean() == pytest.approx(adata.X[:300].mean(), rel=0.02)
    assert (predicted.X > 0).mean() == pytest.approx((adata.X[:300] > 0).mean(), rel=0.03)


@pytest.mark.parametrize("form", ["counts", "logarithms"])
@pytest.mark.parametrize("lacking", [[1], [2, 3], [0, 1], [1, 3]])
def test_genes_that_too_few_samples_measured_are_nan(form, lacking):
    capture, is_lost = np.ones((4, N_GENES)), GENES % 5 == 0
    capture[np.ix_(lacking, is_lost)] = 0
    with pytest.warns(sw.DataWarning, match="48 genes were not measured"):
        record = effects(in_form(experiment(capture=capture), form))
    assert list(record["genes"]["effect"].isna()) == list(is_lost)
    assert n_found(record) <= 1
    assert record["populations"]["p_value"][0] > 0.001


@pytest.mark.parametrize("form", ["counts", "logarithms"])
@pytest.mark.parametrize("method", ["default", "mean_shift"])
def test_a_gene_uses_the_references_that_measured_it(form, method):
    capture = np.ones((10, N_GENES))
    capture[2:6, GENES % 3 == 0] = capture[7, GENES % 3 == 1] = 0
    whole, joined = (in_form(experiment(5, size=150, fold=8, capture=c), form) for c in (1, capture))
    expected, found = (response(adata, method=method)["change"] for adata in (whole, joined))
    for genes in (GENES % 3 == 0, GENES % 3 == 1, GENES % 3 == 2):
        assert found[genes] @ expected[genes] / (expected[genes] ** 2).sum() == pytest.approx(1, abs=0.1)
    assert n_found(effects(joined)) <= 1
    scores = sw.tl.cross_validate(joined, method=method, **KEYS).groupby("method")["r2_change"].min()
    assert scores[["parallel trends", "weighted shift", "mean shift"]].min() > 0.8
    assert scores["cluster shift"] > 0.7


def test_a_type_that_lacks_anothers_markers_has_measured_them():
    adata = experiment(size=40, shares=(0, 0, 1, 1), capture=np.where(MARKERS[[1, 1, 0, 0]], 0.02, 1))
    assert effects(adata)["genes"]["effect"].notna().all()


@pytest.fixture(scope="module")
def plates():
    """Four groups, with two inert drugs on plates of their own. The plates capture genes unequally."""
    rng = np.random.default_rng(1)
    plate = rng.integers(2, size=2400)
    adata = experiment(4)
    adata.X = rng.binomial(adata.X.astype(int), rng.uniform(0.3, 1, (2, N_GENES))[plate]).astype(np.float32)
    adata.obs["plate"] = plate
    adata.obs["state"] = np.where(adata.obs["state"] == 0, "DMSO", np.char.add("drug", plate.astype(str)))
    return adata


def test_plates_are_no_response(plates):
    pooled, by_plate = (response(plates, control="DMSO", batch_key=key) for key in (None, "plate"))
    assert pooled.eval("low > 0 or high < 0").sum() > 50
    assert by_plate.eval("low > 0 or high < 0").sum() <= 2
    doses = response(plates, order=["DMSO", "drug0", "drug1"], batch_key="plate")
    assert_allclose(doses["change"], by_plate["change"], atol=0.02)


def test_plates_are_no_effect_and_no_error_in_validation(plates):
    seen = plates[plates.obs.eval("group == 0 or plate == 0")]
    assert n_found(effects(seen, order=["DMSO", "drug0"], reference=1)) > 10
    assert n_found(effects(seen, order=["DMSO", "drug0"], reference=1, batch_key="plate")) <= 1
    pooled, by_plate = (
        sw.tl.cross_validate(plates, control="DMSO", batch_key=k, **KEYS) for k in (None, "plate")
    )
    assert by_plate["r2_change"].max() < 0.3 < pooled["r2_change"].max()


@pytest.mark.parametrize("tool", [response, effects])
def test_batches_that_cannot_be_compared_are_refused(plates, tool):
    adata, order = plates.copy(), ["DMSO", "drug0"]
    adata.obs["run"], adata.obs["patchy"] = (
        adata.obs["state"],
        adata.obs["plate"].where(adata.obs["group"] > 0),
    )
    with pytest.raises(ValueError, match="Only cells count whose 'run' also holds"):
        tool(adata, order=order, batch_key="run")
    with pytest.raises(ValueError, match=r"cells have no batch in \.obs\['patchy'\]"):
        tool(adata, order=order, batch_key="patchy")


@pytest.mark.parametrize("column", ["total_counts", "nCount_RNA"])
def test_a_panel_with_its_totals_keeps_the_whole_response(column):
    whole, is_induced = experiment(4, size=150, fold=8), INDUCED.any(axis=0)
    panel = whole[:, is_induced].copy()
    panel.obs[column] = whole.X.sum(axis=1)
    predicted = sw.tl.parallel_trends(panel, target=0, **KEYS)
    expected = response(whole)["change"][is_induced]
    assert sw.get.response(predicted)["change"].mean() == pytest.approx(expected.mean(), rel=0.05)
    assert predicted.X.sum() == pytest.approx(panel.X[150:300].sum(), rel=0.15)
    assert_allclose(
        effects(panel)["genes"]["observed"], effects(whole)["genes"]["observed"][is_induced], atol=0.05
    )
    ax = sw.pl.predicted_change(predicted, observed=panel, show=False)
    truth, guess = ax.collections[0].get_offsets().mean(axis=0)
    assert guess == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize("tool", [response, effects, lambda adata: sw.tl.cross_validate(adata, **KEYS)])
@pytest.mark.parametrize("has_own_totals", [False, True])
def test_a_panel_whose_sum_moves_is_refused_without_totals(tool, has_own_totals):
    panel = experiment(3, size=50, fold=8)[:, INDUCED.any(axis=0)].copy()
    if has_own_totals:
        panel.obs["total_counts"] = panel.X.sum(axis=1)
    with pytest.raises(ValueError, match=r"depth and response cannot be told apart.*total_counts"):
        tool(panel)


@pytest.mark.parametrize("tool", [response, effects, lambda adata: sw.tl.cross_validate(adata, **KEYS)])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.array([np.nan, 10, 100]), "40 cells have no value .* such as 0"),
        (pd.Categorical(["0", "24", "120"], ordered=True), r"order=\['0', '24', '120'\]"),
        (pd.Categorical(["day 2", "day 10", "day 1.5"], ordered=True), r"\['day 1.5', 'day 2', 'day 10'\]"),
    ],
)
def test_states_whose_order_is_in_doubt_are_refused(tool, labels, message):
    adata = experiment(size=30)
    adata.obs["state"] = labels[np.arange(120) % 3]
    with pytest.raises(ValueError, match=message):
        tool(adata)


def test_genes_that_no_baseline_cell_detects_may_be_switched_on():
    is_off = np.quantile(LEVELS, 0.88) < LEVELS
    capture = np.tile([~is_off, np.ones(N_GENES)], (3, 1))
    assert (response(experiment(3, capture=capture))["change"][is_off] > 1).all()


def test_values_as_given_may_be_switched_off():
    is_off = np.quantile(LEVELS, 0.88) < LEVELS
    adata = in_form(experiment(3, capture=np.tile([np.ones(N_GENES), ~is_off], (3, 1))), "logarithms")
    with pytest.warns(sw.DataWarning, match="transform=None"):
        assert response(adata)["change"][is_off].isna().all()
    assert (response(adata, transform=None)["change"][is_off] < -1).all()


def test_a_tiny_sample_does_not_make_rare_genes_common():
    rng, sizes = np.random.default_rng(0), np.array([3, 3, 3, 60, 60])
    rates = np.r_[np.full(5000, 0.01), np.full(100, 0.9)]
    assert measured_genes(rng.binomial(sizes[:, None], rates), sizes).all()


def test_a_drug_on_a_plate_without_controls_is_named():
    adata = experiment(3)
    adata.obs["plate"] = (adata.obs["state"] == 1) & (np.arange(adata.n_obs) % 2 == 0)
    adata.obs["state"] += adata.obs["plate"]
    with pytest.warns(sw.DataWarning, match="No reference is left for 2"):
        assert set(response(adata, control=0, batch_key="plate")["state"]) == {1}


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("shares", [(0.2, 0.2, 0.6, 0.6), (0.2, 0.5, 0.7, 0.3)])
def test_a_type_keeps_its_weight_however_its_later_cells_are_clustered(shares, seed):
    assert n_found(effects(experiment(size=600, shares=shares, fold=8, seed=seed))) <= 3
