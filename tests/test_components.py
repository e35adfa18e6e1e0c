"""The one PCA and the one k-means, against NumPy and planted clusters."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from sc_wasserstein._components import leading_components
from sc_wasserstein._kmeans import k_means
from sc_wasserstein._workers import Workers
from sc_wasserstein.metric.profiles.standardised import Standardised
from sc_wasserstein.transport._thin_products import times, transposed_times


@pytest.mark.parametrize("shape", [(30, 50), (50, 30), (600, 450), (450, 600)])
def test_components_are_those_of_the_standardised_matrix(shape):
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.gamma(0.5, 1, (shape[0], 6)) @ rng.gamma(0.5, 1, (6, shape[1]))).astype(np.float32)
    mean, spread = x.mean(axis=0), 1 + x.std(axis=0)
    matrix = Standardised.of(sparse.csr_array(x), np.arange(shape[1]), mean, spread, Workers(2))
    dense = (x - mean) / spread
    dense /= np.sqrt(np.linalg.norm(dense, axis=1, keepdims=True))
    _, expected, directions = np.linalg.svd(dense, full_matrices=False)
    np.testing.assert_allclose(matrix.gene_squares, np.square(dense).sum(axis=0), rtol=1e-4)
    for singular, axes in (
        matrix.components(5),
        matrix.components(5, leading_only=True),
        leading_components(dense, 5),
    ):
        np.testing.assert_allclose(singular, expected[:5], rtol=1e-4)
        np.testing.assert_allclose(abs(directions[:5] @ axes), np.eye(5), atol=2e-3)
        np.testing.assert_allclose(matrix.times(axes), dense @ axes, atol=1e-4)


@pytest.mark.parametrize("width", [1, 32, 70])
def test_sparse_products_are_scipys(width):
    rng = np.random.default_rng(0)
    x = sparse.random_array((40, 25), density=0.05, format="csr", rng=rng)
    right, left = rng.normal(size=(25, width)), rng.normal(size=(40, width))
    np.testing.assert_allclose(times(x, right), x @ right, atol=1e-5)
    np.testing.assert_allclose(transposed_times(x, left), x.T @ left, atol=1e-5)


def test_a_large_matrix_of_low_rank_gives_no_false_components():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 500))
    singular, _ = leading_components(x, 20)
    np.testing.assert_allclose(singular[:3], np.linalg.svd(x, compute_uv=False)[:3], rtol=1e-4)
    assert (singular[3:] < 1e-3 * singular[0]).all()


def test_k_means_finds_clusters_of_any_size_in_any_order():
    rng = np.random.default_rng(0)
    centres = 1e3 + 20 * np.eye(4)
    points = centres.repeat([300, 50, 5, 5], axis=0) + rng.normal(size=(360, 4))
    found = k_means(points, 5)
    assert cdist(centres, found).min(axis=1).max() < 2
    np.testing.assert_allclose(k_means(rng.permutation(points), 5), found)
