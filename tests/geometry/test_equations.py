"""What `tl.singular_vectors` stores solves its equations, by solvers that are not ours."""

from itertools import combinations

import numpy as np
import ot
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

import sc_wasserstein as sw

PLAIN = {"transform": None, "mask_var": None}


def entropic(a, b, cost, epsilon):
    a, b, cost = a[a > 0], b[b > 0], cost[np.ix_(a > 0, b > 0)]
    plan = ot.sinkhorn(a, b, cost, epsilon, stopThr=1e-8, numItermax=100_000)
    return (plan * (cost + epsilon * np.log(plan / np.outer(a, b)))).sum()


def transport(histograms, cost, method, epsilon):
    pairs, cost = list(combinations(range(len(histograms)), 2)), cost.astype(np.float64)
    if method == "exact":
        return np.array([ot.emd2(histograms[i], histograms[j], cost) for i, j in pairs])
    own = [entropic(a, a, cost, epsilon) for a in histograms]
    return np.array([entropic(*histograms[[i, j]], cost, epsilon) - (own[i] + own[j]) / 2 for i, j in pairs])


def histograms_of(matrix):
    matrix = np.ascontiguousarray(matrix, dtype=np.float64)
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("method", "regularizer", "scale", "limit"),
    [("exact", "l1", "max", 1e-4), ("exact", "l2", "mean", 1e-4), ("sinkhorn", "l1", "max", 2e-3)],
)
def test_stored_matrices_solve_both_equations(tiny, method, regularizer, scale, limit):
    options = {"method": method, "regularizer": regularizer, "scale": scale, "epsilon": 0.3}
    sw.tl.singular_vectors(tiny, tau=0.1, tol=1e-6, max_iter=200, **options, **PLAIN)
    x, record = tiny.X.toarray(), tiny.uns["wsv"]
    assert record["converged"]
    cells, genes = tiny.obsp["wsv"], tiny.varp["wsv"]
    for matrix, cost, stored, value in (
        (x, genes, cells, record["mu"]),
        (x.T, cells, genes, record["lambda"]),
    ):
        histograms, stored = histograms_of(matrix), squareform(stored)
        image = transport(histograms, cost, method, 0.3)
        image += 0.1 * pdist(histograms, {"l1": "cityblock", "l2": "euclidean"}[regularizer])
        assert getattr(stored, scale)() == pytest.approx(1)
        assert np.max(np.abs(value * stored - image) / (image + 0.01 * image.mean())) < limit


def test_stored_tau_and_share_describe_the_result(tiny):
    sw.tl.singular_vectors(tiny, method="exact", regularizer="l1", tol=1e-6, **PLAIN)
    record = tiny.uns["wsv"]
    moved = transport(histograms_of(tiny.X.toarray()), tiny.varp["wsv"], "exact", 0)
    assert moved.mean() / record["mu"] == pytest.approx(record["transport_share"]["cells"], rel=1e-4)
    options = {"method": "exact", "regularizer": "l1", "tol": 1e-6, "tau": record["settings"]["tau"]}
    again = sw.tl.singular_vectors(tiny, copy=True, **options, **PLAIN)
    np.testing.assert_allclose(again.obsp["wsv"], tiny.obsp["wsv"], atol=1e-4)


def test_one_sweep_starts_from_the_given_cost(tiny):
    tiny.varp["line"] = squareform(pdist(np.arange(12.0)[:, None]))
    sw.tl.singular_vectors(tiny, method="exact", tau=0, start="line", max_iter=1, tol=0, **PLAIN)
    # On a line, transport is the area between the cumulative distributions.
    expected = pdist(histograms_of(tiny.X.toarray()).cumsum(axis=1), "cityblock")
    np.testing.assert_allclose(squareform(tiny.obsp["wsv"]), expected / expected.mean(), rtol=1e-6)


def test_the_default_ranks_pairs_as_the_divergence_does(fitted):
    converged = sw.tl.singular_vectors(fitted, method="sinkhorn", copy=True)
    for ours, theirs in ((fitted.obsp, converged.obsp), (fitted.varp, converged.varp)):
        assert spearmanr(squareform(ours["wsv"]), squareform(theirs["wsv"]))[0] > 0.99


@pytest.mark.parametrize("method", ["exact", "sinkhorn"])
def test_neighbours_are_true_values_without_the_dense_matrix(tiny, method):
    options = {"method": method, "epsilon": 0.5, "regularizer": "l1", "tau": 0.1, "n_neighbors": 3}
    sw.tl.singular_vectors(tiny, dense=False, **options, **PLAIN)
    histograms, graph = histograms_of(tiny.X.toarray()), tiny.obsp["wsv_distances"].tocoo()
    image = transport(histograms, tiny.varp["wsv"], method, 0.5) + 0.1 * pdist(histograms, "cityblock")
    expected = squareform(image) / tiny.uns["wsv"]["mu"]
    assert "wsv" not in tiny.obsp
    np.testing.assert_allclose(graph.data, expected[graph.row, graph.col], rtol=5e-3)
    np.testing.assert_allclose(sw.get.cell_distances(tiny), expected, rtol=5e-3)


def test_a_run_that_stops_early_says_so(counts):
    with pytest.warns(sw.ConvergenceWarning, match="max_iter") as caught:
        sw.tl.singular_vectors(counts, max_iter=1)
    assert caught[0].filename == __file__
    assert counts.uns["wsv"]["converged"] is False


def test_restarts_agree_by_default(counts):
    sw.tl.singular_vectors(counts, n_restarts=2)
    assert 0 < counts.uns["wsv"]["restart_disagreement"] < 0.1


def test_restarts_expose_many_solutions(tiny):
    tiny = tiny[:12].copy()
    tiny.X = np.eye(12)  # without R, every cost solves the equations
    with pytest.warns(sw.ConvergenceWarning, match="starting cost"):
        sw.tl.singular_vectors(tiny, method="exact", tau=0, n_restarts=1, **PLAIN)
