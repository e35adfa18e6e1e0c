"""The quick ways to take and sum rows and columns, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from sc_wasserstein._matrices import row_range, squared_distances, take_columns
from sc_wasserstein._power_sums import power_sums


@pytest.fixture
def matrix():
    """With an empty first and last row."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 12)) * (rng.random((20, 12)) < 0.4)
    return sparse.csr_array(np.pad(values, [(1, 1), (0, 0)]), dtype=np.float32)


@pytest.mark.parametrize("columns", [[], [11], [7, 0, 3], range(12)])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(5, 9), slice(0, 22)])
def test_rows_and_columns_are_numpys(matrix, rows, columns):
    found = take_columns(row_range(matrix, rows), np.array(columns, dtype=int))
    found.check_format()
    np.testing.assert_array_equal(found.toarray(), matrix.toarray()[rows, list(columns)])


def test_a_few_rows_are_not_copied(matrix):
    assert np.shares_memory(row_range(matrix, slice(5, 9)).data, matrix.data)


def test_power_sums_weigh_rows_and_skip_stored_zeros(matrix):
    matrix.data[::5] = 0
    weights, dense = np.arange(22.0) % 3, matrix.toarray().astype(np.float64)
    np.testing.assert_allclose(power_sums(matrix, weights), weights @ np.array([dense != 0, dense, dense**2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_squared_distances_keep_their_precision(matrix, dtype):
    points = matrix.toarray().astype(dtype)
    found = squared_distances(points[:5], points)
    assert found.dtype == dtype
    np.testing.assert_allclose(
        found, cdist(points[:5], points, "sqeuclidean"), atol=100 * np.finfo(dtype).eps
    )
