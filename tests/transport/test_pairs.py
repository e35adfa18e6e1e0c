"""What holds for every method."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from sc_wasserstein import Workers, transport

pytestmark = pytest.mark.parametrize("method", transport.METHODS)


@pytest.fixture
def pairwise(method):
    return partial(transport.pairwise, method=method, epsilon=0.1)


def test_listed_pairs_are_entries_of_the_matrix(draw, method, pairwise):
    histograms, cost = draw(12, 30)
    pairs = np.random.default_rng(0).integers(1, 12, size=(60, 2))
    found = transport.paired(sparse.csr_matrix(histograms), cost, pairs, method=method, epsilon=0.1)
    np.testing.assert_allclose(found, pairwise(histograms, cost)[*pairs.T], rtol=1e-5)
    assert transport.paired(histograms, cost, pairs[:0], method=method, epsilon=0.1).shape == (0,)


def test_order_and_units_do_not_matter(draw, pairwise):
    histograms, cost = draw(12, 30)
    rng = np.random.default_rng(0)
    rows, bins = rng.permutation(12), rng.permutation(30)
    found = pairwise(histograms[np.ix_(rows, bins)], 1e6 * cost[np.ix_(bins, bins)], epsilon=1e5)
    np.testing.assert_allclose(found / 1e6, pairwise(histograms, cost)[np.ix_(rows, rows)], rtol=1e-5)


def test_storage_does_not_matter_and_is_left_alone(draw, pairwise):
    histograms, cost = draw(12, 30)
    backwards = np.tile(np.arange(30)[::-1], 12)
    untidy = sparse.csr_array((histograms[:, ::-1].ravel(), backwards.copy(), 30 * np.arange(13)))
    np.testing.assert_array_equal(pairwise(untidy, np.asfortranarray(cost)), pairwise(histograms, cost))
    np.testing.assert_array_equal(untidy.indices, backwards)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1, 100])
@pytest.mark.parametrize("tol", [1e-6, 1e-2])
def test_only_duplicates_are_at_distance_zero(draw, pairwise, epsilon, tol):
    histograms, cost = draw(5, 30)
    rows = np.array([0, 1, 2, 0, 3, 4, 2])
    found = pairwise(histograms[rows], cost, epsilon=epsilon, tol=tol)
    np.testing.assert_array_equal(np.sign(found), rows[:, None] != rows)
    np.testing.assert_array_equal(found, found.T)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1, 3])
@pytest.mark.parametrize("tol", [1e-6, 1e-2])
def test_near_duplicates_are_near_zero_and_not_refused(draw, pairwise, epsilon, tol):
    histograms, cost = draw(10, 30)
    found = pairwise(np.vstack([histograms, histograms.astype(np.float32)]), cost, epsilon=epsilon, tol=tol)
    assert found.diagonal(10).max() < 0.01 * tol * found.mean() + 1e-6 * epsilon + 1e-7


def test_vanishing_masses_change_nothing(draw, pairwise):
    histograms, cost = draw(6, 30)
    dust = 10.0 ** np.random.default_rng(0).uniform(-300, -15, histograms.shape)
    np.testing.assert_allclose(
        pairwise(histograms + dust, cost, tol=1e-3), pairwise(histograms, cost), rtol=2e-3
    )


def test_threads_do_not_change_a_digit(draw, pairwise):
    histograms, cost = draw(600, 8)
    one, many = (pairwise(histograms, cost, tol=1e-2, workers=Workers(n_jobs)) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, many)


def test_a_cluster_does_not_change_a_digit(draw, pairwise, client):
    histograms, cost = draw(6, 10)
    found = pairwise(histograms, cost, workers=Workers(client=client))
    np.testing.assert_array_equal(found, pairwise(histograms, cost))


def test_unsound_input_is_refused(draw, pairwise):
    histograms, cost = draw(4, 6)
    for arguments, message in [
        ((2 * histograms, cost), "sum to one"),
        ((np.nan * histograms, cost), "sum to one"),
        ((histograms, cost[1:, 1:]), "shape"),
        ((histograms, -cost), "non-negative"),
        ((histograms, np.triu(cost)), "symmetric"),
        ((histograms, cost + 1), "diagonal"),
    ]:
        with pytest.raises(ValueError, match=message):
            pairwise(*arguments)
