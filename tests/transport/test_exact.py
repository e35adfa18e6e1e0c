"""Exact plans and costs."""

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist, squareform

from sc_wasserstein import transport

SEEDS = st.integers(0, 2**32 - 1)


def pot_costs(histograms, cost):
    return squareform(pdist(histograms, lambda a, b: ot.emd2(a, b, cost)))


@given(st.integers(2, 40), st.floats(0, 1), st.sampled_from(["euclidean", "sqeuclidean"]), SEEDS)
def test_costs_match_pot(draw, m, density, metric, seed):
    histograms, cost = draw(6, m, density=density, metric=metric, seed=seed)
    found = transport.pairwise(histograms, cost, method="exact")
    np.testing.assert_allclose(found, pot_costs(histograms, cost), atol=1e-12)


@given(st.integers(2, 25), SEEDS)
def test_ties_and_arbitrary_costs_match_pot(m, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(2, size=(6, m)) | np.eye(m, dtype=int)[rng.integers(m, size=6)]
    histograms = counts / counts.sum(axis=1, keepdims=True)
    cost = squareform(rng.integers(4, size=m * (m - 1) // 2)).astype(float)
    found = transport.pairwise(histograms, cost, method="exact")
    np.testing.assert_allclose(found, pot_costs(histograms, cost), atol=1e-12)


def test_on_a_line_the_cost_is_the_area_between_distributions(draw):
    histograms, _ = draw(5, 300)
    cost = np.abs(np.arange(300)[:, None] - np.arange(300))
    areas = squareform(pdist(histograms.cumsum(axis=1), "cityblock"))
    np.testing.assert_allclose(transport.pairwise(histograms, cost, method="exact"), areas, rtol=1e-10)


def test_shared_mass_moves_where_a_detour_is_cheaper():
    cost = np.array([[0, 1, 4], [1, 0, 1], [4, 1, 0]])
    found = transport.pairwise(np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]]), cost, method="exact")
    assert found[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_a_plan_between_uniform_masses_is_the_best_assignment(unit):
    cost = cdist(*np.random.default_rng(0).random((2, 30, 3)))
    expected = np.zeros_like(cost)
    expected[linear_sum_assignment(cost)] = 2
    plan = transport.exact_plan(np.full(30, 2), np.full(30, 2), unit * cost)
    np.testing.assert_allclose(plan, expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_capped_plan_is_refused(monkeypatch, draw):
    (a, b), cost = draw(2, 40, density=1)
    emd = ot.emd
    monkeypatch.setattr(ot, "emd", lambda *arrays, **options: emd(*arrays, **options | {"numItermax": 5}))
    with pytest.raises(RuntimeError, match="No optimal plan"):
        transport.exact_plan(a, b, cost)


@pytest.mark.parametrize(
    ("b", "cost", "message"),
    [([1, 2], np.eye(2), "totals"), ([1, 1], np.eye(3), "shape"), ([1, 1], np.full((2, 2), np.nan), "NaN")],
)
def test_a_plan_needs_a_sound_problem(b, cost, message):
    with pytest.raises(ValueError, match=message):
        transport.exact_plan(np.ones(2), np.array(b), cost)
