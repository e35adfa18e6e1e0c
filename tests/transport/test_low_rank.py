"""Sinkhorn divergences under a kernel of low rank, and the vector arithmetic beneath them."""

import numpy as np
import pytest
from numba import njit
from scipy.spatial.distance import pdist, squareform

from sc_wasserstein import Workers, transport
from sc_wasserstein.transport import _lanes
from sc_wasserstein.transport._estimate import self_rates
from sc_wasserstein.transport._low_rank import LowRankScaling, kernel_features
from sc_wasserstein.transport._products import as_panels, sparse_product, sparse_rows
from sc_wasserstein.transport._self_transport import gibbs_kernel, self_transport
from sc_wasserstein.transport._sinkhorn import Sinkhorn
from sc_wasserstein.transport._solver import Solver
from sc_wasserstein.transport._tile import solve_tile

N, EPSILON = 150, 0.1
PAIRS = np.transpose(np.triu_indices(N, 1))


def blobs(n_rare=0):
    """Broad histograms on points in three dimensions. Each rare bin is far from all, and two hold it."""
    rng = np.random.default_rng(0)
    points = 0.2 * rng.standard_normal((200, 3))
    masses = np.exp(rng.standard_normal((N, 3)) @ points.T) * (rng.random((N, 200)) < 0.7)
    rare = np.repeat(np.eye(n_rare), 2, axis=0) * np.resize([0.3, 1.5], (2 * n_rare, 1))
    masses = np.c_[masses, np.pad(rare, [(0, N - len(rare)), (0, 0)])]
    cost = np.pad(squareform(pdist(points, "sqeuclidean")), (0, n_rare), constant_values=1.0)
    np.fill_diagonal(cost, 0)
    return masses / masses.sum(axis=1, keepdims=True), cost


@pytest.mark.parametrize("n_rare", [0, 4])
def test_low_rank_solves_most_pairs_within_the_tolerance(monkeypatch, pot_divergence, n_rare):
    histograms, cost = blobs(n_rare)
    expected = transport.paired(histograms, cost, PAIRS, method="sinkhorn", epsilon=EPSILON, tol=1e-4)
    left_over, paired = [], Sinkhorn.paired

    def counting(self, first, second, floor):
        left_over.append(len(first))
        return paired(self, first, second, floor)

    monkeypatch.setattr(Sinkhorn, "paired", counting)
    found = squareform(transport.pairwise(histograms, cost, method="sinkhorn", epsilon=EPSILON, tol=1e-2))
    assert sum(left_over) < 0.25 * len(PAIRS)
    errors = abs(found - expected) / (expected + 0.01 * expected.mean())
    assert errors.max() < 2e-2
    worst = errors.argmax()
    assert expected[worst] == pytest.approx(
        pot_divergence(*histograms[PAIRS[worst]], cost, EPSILON), rel=2e-3
    )


def test_a_tile_gives_the_divergences(pot_divergence):
    histograms, cost = blobs()
    kernel = gibbs_kernel(cost, EPSILON, np.float32)
    own = self_transport(histograms, kernel, tol=1e-4)
    scaling = LowRankScaling(
        sparse_rows(histograms), own, kernel, self_rates(own, kernel, Workers(1)), 1e-3, 0
    )
    blocks = scaling._block(np.arange(64)), scaling._block(np.arange(64, 128))
    wanted = np.tri(64, k=20, dtype=bool)
    found = solve_tile(*blocks, wanted, kernel_features(kernel, own.plan_weights, 48), 1e-3, 0, 1)
    assert np.isnan(found[~wanted]).all()
    assert np.isfinite(found[wanted]).mean() > 0.5
    for i, j in np.argwhere(np.isfinite(found))[::97]:
        expected = pot_divergence(histograms[i], histograms[64 + j], cost, EPSILON)
        assert EPSILON * found[i, j] == pytest.approx(expected, rel=3e-3)


def test_no_pair_returns_to_the_low_rank_kernel_under_a_like_cost():
    histograms, cost = blobs()
    solver = Solver(histograms, "sinkhorn", Workers(1))
    solver(cost, EPSILON, 1e-2)
    before = solver._choice
    solver(0.8 * cost, EPSILON, 1e-2, same_kernels=True)
    assert solver._choice.rank == before.rank
    assert (solver._choice.solved <= before.solved).all()
    solver(0.8 * cost, EPSILON, 1e-2)
    assert (solver._choice.solved > before.solved).any()


def test_threads_do_not_change_a_digit():
    one, many = (
        transport.pairwise(*blobs(), method="sinkhorn", epsilon=EPSILON, tol=1e-2, workers=workers)
        for workers in (Workers(1), Workers(3))
    )
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [1, 64, 130])
def test_a_sparse_product_equals_the_dense_one(dtype, n_columns):
    rng = np.random.default_rng(0)
    rows = np.tril(rng.random((9, 7)), -1)
    matrix = rng.random((7, n_columns), dtype)
    found = sparse_product(sparse_rows(rows), as_panels(matrix), n_columns)
    np.testing.assert_allclose(found, rows @ matrix, rtol=10 * np.finfo(dtype).eps)


def test_the_logarithm_of_lanes_is_as_good_as_single_precision():
    load = _lanes.loader(64)

    @njit
    def take_logarithms(array):
        for row in range(len(array)):
            _lanes.store(array, row, _lanes.log(load(array, row)))

    numbers = np.float32([np.geomspace(1e-30, 1e30, 64), np.linspace(0.5, 2, 64), np.linspace(-1, 0, 64)])
    found = numbers.copy()
    take_logarithms(found)
    np.testing.assert_allclose(found[:2], np.log(numbers[:2], dtype=np.float64), rtol=5e-7)
    assert np.isnan(found[2]).all()
