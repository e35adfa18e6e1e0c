"""The power iteration's settings, records and refusals."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import sc_wasserstein as sw
from sc_wasserstein.metric.iteration.diagnostics import hilbert_distance, residual
from sc_wasserstein.metric.iteration.power import Side, power_iteration
from sc_wasserstein.transport import _sequence

COUNTS = np.random.default_rng(1).negative_binomial(1, 0.4, size=(14, 18))
METHODS = pytest.mark.parametrize("method", sw.transport.METHODS)


def sides(matrix):
    histograms = (rows / rows.sum(axis=1, keepdims=True) for rows in (matrix, matrix.T))
    return [Side(rows, squareform(pdist(rows))) for rows in histograms]


def run(matrix=COUNTS, **settings):
    return power_iteration(*sides(matrix), **{"method": "bound", "epsilon": 0.5} | settings)


@METHODS
@pytest.mark.parametrize("scale", ["mean", "max"])
def test_costs_are_symmetric_with_scale_one(method, scale):
    found = run(method=method, scale=scale)
    for cost in (found.row_cost, found.column_cost):
        assert getattr(squareform(cost), scale)() == pytest.approx(1)  # squareform checks the symmetry
    assert found.history.residual[-1] < found.tol < found.history.residual[0]


@METHODS
def test_transposing_swaps_the_costs(method):
    found, swapped = (
        run(method=method, tau=(0.1, 0.3), tol=1e-6),
        run(COUNTS.T, method=method, tau=(0.3, 0.1), tol=1e-6),
    )
    np.testing.assert_allclose(found.row_cost, swapped.column_cost, rtol=1e-4)
    assert found.row_singular_value == pytest.approx(swapped.column_singular_value, rel=1e-4)


def test_a_chosen_tau_gives_the_share_and_reproduces_the_costs():
    found = run(transport_share=0.7, tol=1e-6)
    again = run(tau=found.tau, tol=1e-6)
    np.testing.assert_allclose(again.row_cost, found.row_cost, rtol=1e-4)
    rows = sides(COUNTS)[0]
    moved = sw.transport.pairwise(rows.histograms, found.column_cost, method="bound", epsilon=0.5)
    assert squareform(moved).mean() / found.row_singular_value == pytest.approx(0.7, rel=1e-4)
    assert again.transport_share == pytest.approx((0.7, 0.7), rel=1e-4)


@METHODS
@pytest.mark.parametrize("tau", [0, None])
def test_duplicates_stay_at_zero_and_diagnostics_stay_finite(method, tau):
    found = run(
        COUNTS[[0, *range(14)]][:, [0, *range(18)]], method=method, epsilon=0.1, tau=tau, max_iter=4, tol=0
    )
    for cost in (found.row_cost, found.column_cost):
        assert cost[0, 1] == 0 < squareform(cost)[1:].min()
    assert np.isfinite([found.history.hilbert_distance, found.history.residual]).all()
    assert len(found.history.residual) == 4


@METHODS
def test_stopping_short_warns_with_the_residual(method):
    with pytest.warns(sw.ConvergenceWarning, match=r"2 sweeps: the residual is 0\.\d+.*max_iter"):
        assert not run(method=method, tau=0.01, max_iter=2, tol=1e-6).converged


def run_sparse(**settings):
    """A run in which the closed form alone is far off, and for each side the residual of its equation."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.standard_normal((40, 2)) @ rng.standard_normal((2, 300)) / 2 - 1))
    found = run(counts, method="sinkhorn", epsilon=0.2, tau=0.01, scale="max", **settings)
    costs, residuals = (found.row_cost, found.column_cost), []
    for side, cost, ground in zip(sides(counts), costs, costs[::-1], strict=True):
        moved = sw.transport.pairwise(side.histograms, ground, method="sinkhorn", epsilon=0.2)
        residuals.append(residual(squareform(cost), squareform(moved + 0.01 * side.regularizer)))
    return found, residuals


# With endless forcing, the iteration first comes to rest at a fixed point of the closed form.
@pytest.mark.parametrize("change", [None, np.inf])
def test_every_pair_obeys_the_equations_after_inexact_sweeps(change, monkeypatch):
    if change:
        monkeypatch.setattr(_sequence.SequenceSolver, "_change", lambda *_: change)
    found, residuals = run_sparse()
    assert max(residuals) < 1.5 * found.tol


@pytest.mark.parametrize("max_iter", [1, 3])
def test_a_run_that_stops_short_ends_with_an_accurate_sweep(max_iter):
    with pytest.warns(sw.ConvergenceWarning):
        found, (_, of_columns) = run_sparse(max_iter=max_iter)
    assert of_columns < found.tol


def test_diagnostics_ignore_scale_and_zeros():
    cost, other = np.array([0, 1, 1, 1, 1.0]), np.array([0, 3, 3, 3, 6.0])
    assert hilbert_distance(cost, other) == pytest.approx(np.log(2))
    assert residual(cost, other) == pytest.approx(3 / 6.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "emd"}, "method must be"),
        ({"epsilon": 0}, "epsilon"),
        ({"tau": (1, -1)}, "tau"),
        ({"transport_share": 0}, "transport_share"),
        ({"scale": "sum"}, "scale"),
        ({"max_iter": 0}, "max_iter"),
        ({"start": np.zeros((3, 3))}, "shape"),
        ({"start": np.zeros((18, 18))}, "zero everywhere"),
        ({"matrix": np.ones((4, 3)), "start": 1 - np.eye(3)}, "Every distance is zero"),
    ],
)
def test_unsound_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        run(**settings)
