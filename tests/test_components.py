"""The one PCA and the one k-means, against NumPy and planted clusters."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from sc_wasserstein._components import leading_components
from sc_wasserstein._kmeans import k_means


@pytest.mark.parametrize("shape", [(30, 50), (50, 30), (600, 450), (450, 600)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_components_are_those_of_the_centred_matrix(shape, form):
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.gamma(0.5, 1, (shape[0], 6)) @ rng.gamma(0.5, 1, (6, shape[1]))).astype(np.float32)
    singular, axes = leading_components(form(x), 5, offset=(np.ones(len(x)), x.mean(axis=0)))
    _, expected, directions = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(singular, expected[:5], rtol=1e-4)
    np.testing.assert_allclose(abs(directions[:5] @ axes), np.eye(5), atol=1e-3)


def test_a_rough_decomposition_finds_the_strong_components():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 500)) + 2 * rng.normal(size=(600, 500))
    singular, _ = leading_components(x, 40, is_rough=True)
    np.testing.assert_allclose(singular[:3], np.linalg.svd(x, compute_uv=False)[:3], rtol=1e-4)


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
