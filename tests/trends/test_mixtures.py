"""Samples whose mix of cells differs, and references in which nothing happens."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sc_wasserstein import Workers
from sc_wasserstein.trends import METHODS, Population, Recipe, predict
from sc_wasserstein.trends.moments import Moments
from sc_wasserstein.trends.populations import dense_block
from sc_wasserstein.trends.prediction.correlations import borrow_correlations
from sc_wasserstein.trends.references import model
from sc_wasserstein.trends.references.evidence import Evidence

ONE = Workers(n_jobs=1)
# Three types with ten markers each. The stimulus induces five more genes in each, which differ by type.
MARKERS = np.kron(np.eye(3), np.ones(10))
INDUCED = np.kron(np.eye(3), np.ones(5))


def sample(rng, sizes, stimulated=False):
    types = np.repeat(range(3), sizes)
    rates = np.c_[0.02 + 4 * MARKERS, 0.02 + 3 * stimulated * INDUCED, np.ones((3, 15))]
    return Population(np.log1p(rng.poisson(rates[types])))


def course(rng, before, after=None):
    return [sample(rng, before), sample(rng, after or before, stimulated=True)]


def detected(cells, sizes):
    """The share of each type's cells that detects each type's markers, and each type's induced genes."""
    parts = np.split(cells.values.toarray() > 0, np.cumsum(sizes)[:-1])
    rates = np.array([part.mean(axis=0) for part in parts if len(part)])
    return rates[:, :30] @ MARKERS.T / 10, rates[:, 30:45] @ INDUCED.T / 5


@pytest.mark.parametrize(
    ("target", "references"),
    [
        ((160, 20, 20), [[(20, 160, 40)]]),
        ((160, 40, 0), [[(160, 40, 0), (80, 120, 0)]]),
        ((100, 0, 0), [[(160, 40, 0), (80, 120, 0)]]),
        ((80, 80, 0), [[(100, 0, 0)], [(0, 100, 0)]]),
    ],
    ids=["another mix", "a mix that changes", "one type", "a reference for each type"],
)
def test_each_cell_responds_as_cells_like_it_did(target, references):
    rng = np.random.default_rng(0)
    result = predict(sample(rng, target), [course(rng, *sizes) for sizes in references], workers=ONE)
    own = np.eye(3)[np.flatnonzero(target)]
    assert_allclose(detected(result.states[0], target), [own, own], atol=0.15)
    assert result.unmatched.mean() < 0.03


@pytest.mark.parametrize("n_programmes", [3, 6])
def test_the_response_is_whole_when_only_some_cells_of_a_continuum_move_to_a_new_state(n_programmes):
    rng = np.random.default_rng(0)
    programmes = rng.normal(0, 0.3, (n_programmes, 60))

    def cells(n_responding):
        responds = np.arange(400)[:, None] < n_responding
        identity = np.exp(1 + rng.exponential(1, (400, n_programmes)) @ programmes)
        values = np.log1p(rng.poisson(np.c_[identity, 0.5 + responds * np.full(40, 15)]))
        values[:, :60] += responds * 3 * programmes[0].clip(0)
        return Population(values)

    for _ in range(3):
        target, before, after = cells(0), cells(0), cells(120)
        predicted = predict(target, [[before, after]], workers=ONE).states[0]
        change, truth = predicted.mean() - target.mean(), after.mean() - before.mean()
        assert change[60:].sum() / truth[60:].sum() == pytest.approx(1, abs=0.07)


def test_a_small_type_stands_out_from_the_wide_scatter_of_a_common_one():
    rng = np.random.default_rng(0)

    def cells(n_common, n_small, stimulated=False):
        is_small = np.repeat([0, 1], [n_common, n_small])
        coordinates = rng.normal(size=(len(is_small), 7)) * np.r_[np.full(6, 4), 0.3]
        coordinates[:, -1] += 10 * is_small
        return Population(rng.normal(5 * stimulated * is_small[:, None], 1, (len(is_small), 4)), coordinates)

    result = predict(cells(150, 100), [[cells(300, 30), cells(300, 30, stimulated=True)]], workers=ONE)
    common, small = np.split(result.states[0].values.toarray(), [150])
    assert small.mean() - common.mean() > 4.7


def test_a_gene_that_one_reference_switches_off_keeps_no_baseline_gap():
    rng = np.random.default_rng(0)
    target, before, after = (
        Population(np.log1p(rng.poisson(np.repeat(rates, 10), (200, 20))))
        for rates in ([9, 9], [3, 3], [0, 3])
    )
    (state,) = predict(target, [[before, after]], workers=ONE).states
    assert_allclose(state.mean(), np.r_[np.zeros(10), target.mean()[10:]], atol=0.25)


def test_a_dense_block_holds_the_chosen_cells_and_genes():
    values = sample(np.random.default_rng(0), (5, 5, 5)).values
    cells, genes = np.array([7, 2, 2, 14]), np.array([50, 0, 13])
    assert_array_equal(dense_block(values, cells, genes), values.toarray()[np.ix_(cells, genes)])


def test_cells_like_nothing_in_the_references_are_marked():
    rng = np.random.default_rng(0)
    unmatched = predict(sample(rng, (80, 80, 40)), [course(rng, (100, 100, 0))], workers=ONE).unmatched
    assert unmatched[:160].mean() < 0.03
    assert unmatched[160:].mean() > 0.9


@pytest.mark.parametrize(
    ("method", "agree", "share"), [("default", 1, 0.25), ("default", 0, 0.5), ("fixed_mix", 1, 0.5)]
)
def test_the_mix_follows_only_references_that_agree_and_no_cell_changes_type(method, agree, share):
    rng = np.random.default_rng(0)
    later = [(30, 90, 0) if agree or index % 2 else (90, 30, 0) for index in range(4)]
    references = [course(rng, (60, 60, 0), sizes) for sizes in later]
    result = predict(sample(rng, (50, 50, 0)), references, METHODS[method], workers=ONE)
    is_first = result.sources[0] < 50
    assert is_first.mean() == pytest.approx(share, abs=0.03)
    assert_array_equal(result.states[0].values[:, :10].sum(axis=1) > 5, is_first)


@pytest.mark.parametrize("n_references", [1, 3])
def test_references_in_which_nothing_happens_predict_nothing(n_references):
    rng = np.random.default_rng(0)
    target, *others = (sample(rng, (40, 30, 20)) for _ in range(1 + 2 * n_references))
    references = list(zip(others[::2], others[1::2], strict=True))
    shrunk, raw = (predict(target, references, r, workers=ONE) for r in (None, METHODS["default"].unbiased()))
    change, noise = (np.linalg.norm(p.states[0].mean() - target.mean()) for p in (shrunk, raw))
    assert change < 0.2 * noise
    assert shrunk.states[0].values.nnz == pytest.approx(target.values.nnz, rel=0.01)


def test_a_long_course_of_nothing_keeps_the_spread_of_the_coordinates():
    rng = np.random.default_rng(0)
    target, *reference = (sample(rng, (25, 25, 0)) for _ in range(16))
    result = predict(target, [reference], workers=ONE)
    spreads = [cells.coordinates.var(axis=0).sum() for cells in (result.baseline, *result.states)]
    assert_allclose(spreads, spreads[0], rtol=0.2)


def test_a_change_in_spread_alone_survives_shrinkage():
    target, before, after = np.random.default_rng(0).normal(size=(3, 200, 6))
    after[:, 0] *= 3
    (state,) = predict(Population(target), [[Population(before), Population(after)]], workers=ONE).states
    assert_allclose(np.sqrt(state.variance()), [3, 1, 1, 1, 1, 1], rtol=0.15)


@pytest.mark.parametrize(("easing", "tolerance"), [(0, 1.06), (model.EASING, 1.2)])
def test_shrinkage_is_nearly_as_good_as_knowing_the_prior(easing, tolerance, monkeypatch):
    monkeypatch.setattr(model, "EASING", easing)  # it costs here, where genes are independent
    rng = np.random.default_rng(0)
    truth = 4 * rng.normal(size=20_000) * (rng.random(20_000) < 0.1)
    estimates = rng.normal(truth)
    signal, null = 0.1 * stats.norm.pdf(estimates, 0, np.sqrt(17)), 0.9 * stats.norm.pdf(estimates)
    exact = signal / (signal + null) * 16 / 17
    # With 100 cells of variance 50 in each state, a change has a sampling variance of one.
    before, after = (
        Moments(mean[None], np.full((1, 20_000), 49.5), np.ones((1, 20_000)), np.array([100.0]))
        for mean in (0 * estimates, estimates)
    )
    evidence = Evidence(before[0], before, after)
    fitted = model.ReferenceModel.fit(evidence, Recipe()).response(evidence).change
    error, least = (np.linalg.norm(guess - truth) for guess in (fitted, exact * estimates))
    assert error < tolerance * least


def test_weighted_moments_agree_with_numpy():
    rng = np.random.default_rng(0)
    values, weights = rng.poisson(1, (30, 5)), rng.dirichlet(np.ones(30), 2)
    moments = Moments.of(Population(values).values, weights)
    assert_allclose(moments.mean, weights @ values)
    assert_allclose(moments.variance[1], np.cov(values.T, aweights=weights[1], ddof=0).diagonal())
    assert_allclose(moments.detection, weights @ (values > 0))


def test_among_many_references_the_nearest_get_the_weight():
    rng, places = np.random.default_rng(0), np.arange(60.0)
    references = [[Population(rng.normal(k * place, size=(8, 4))) for k in (1, 2)] for place in places]
    evidence = Evidence.of(Population(rng.normal(45.5, size=(8, 4))), references)
    fitted = model.ReferenceModel.fit(evidence, Recipe())
    held_out = np.array([fitted.weights(evidence, reference) for reference in range(60)])
    assert fitted.weights(evidence)[43:49].sum() > 0.9
    assert_allclose((held_out @ places)[2:-2], places[2:-2], atol=1)
    assert not held_out.diagonal().any()


def test_borrowing_correlations_removes_chance_ones_and_keeps_each_subpopulations_values():
    rng, truth = np.random.default_rng(0), 0.3 + 0.7 * np.eye(20)
    values, parts = rng.multivariate_normal(np.zeros(20), truth, 40), np.split(np.arange(40), 2)
    traded, pairs = borrow_correlations(values, truth, parts, rng), np.triu_indices(20, 1)
    assert_array_equal(np.sort(traded[parts, :], axis=1), np.sort(values[parts, :], axis=1))
    before, after = (np.linalg.norm((np.cov(cells.T) - truth)[pairs]) for cells in (values, traded))
    assert after < 0.7 * before
