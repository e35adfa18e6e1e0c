import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sc_wasserstein.trends import project

shapes = {"seed": st.integers(0, 999), "n": st.integers(1, 150), "d": st.integers(1, 6)}


@given(**shapes)
def test_projection_is_orthogonal_and_keeps_the_mean(seed, n, d):
    rng = np.random.default_rng(seed)
    (points, velocities), weights = rng.normal(size=(2, n, d)), rng.uniform(0.1, 1, n)
    once = project(points, velocities, weights=weights)(points)
    assert_allclose(project(points, once, weights=weights)(points), once, atol=1e-4)
    assert_allclose(weights @ once, weights @ velocities, atol=1e-7)
    assert abs(weights @ np.vecdot(once, velocities - once)) < 1e-4 * n


@given(**shapes, scale=st.sampled_from([1e-4, 1, 1e4]))
def test_affine_gradient_fields_are_held_exactly(seed, n, d, scale):
    rng = np.random.default_rng(seed)
    points, matrix = rng.normal(size=(n, d)), rng.normal(size=(d, d))
    velocities = rng.normal(size=d) + points @ (matrix + matrix.T)
    assert_allclose(project(scale * points, velocities)(scale * points), velocities, atol=1e-6)


def test_projection_agrees_with_explicit_least_squares():
    rng = np.random.default_rng(0)
    (points, velocities), knots = rng.normal(size=(2, 80, 2)), rng.normal(size=(3, 2))
    field = project(points, velocities, knots=knots)
    x, y = points.T
    basis = [
        np.column_stack(np.broadcast_arrays(x * 0 + u, v))
        for u, v in [(1, 0), (0, 1), (x, 0), (0, y), (y, x)]
    ]
    basis += [
        (points - k) / np.sqrt(((points - k) ** 2).sum(axis=1, keepdims=True) + field.width**2) for k in knots
    ]
    design = np.reshape(basis, (8, -1)).T
    assert_allclose(field(points).ravel(), design @ np.linalg.lstsq(design, velocities.ravel())[0], atol=1e-8)


def test_a_rotation_of_an_isotropic_cloud_projects_to_nothing():
    points = np.random.default_rng(0).normal(size=(4000, 2))
    rotation = points @ [[0, 1], [-1, 0]]
    assert np.linalg.norm(project(points, rotation)(points)) < 0.06 * np.linalg.norm(rotation)


def test_clusters_keep_responses_that_no_affine_field_has():
    cluster = np.repeat([0, 1, 2], 200)
    points = np.random.default_rng(0).normal(0, 0.5, (600, 2)) + np.array([[-6, 0], [0, 0], [6, 0]])[cluster]
    velocities = np.array([[1.0, 1], [-2, -2], [1, 1]])[cluster]

    def error(**options):
        return np.linalg.norm(project(points, velocities, **options)(points) - velocities) / np.linalg.norm(
            velocities
        )

    assert error() < 0.2
    assert error(knots=points[:0]) > 0.9


def test_identical_points_get_their_mean_velocity():
    velocities = np.random.default_rng(0).normal(size=(50, 3))
    assert_allclose(project(np.ones((50, 3)), velocities)(np.ones((1, 3)))[0], velocities.mean(axis=0))


@pytest.mark.parametrize(
    ("points", "velocities", "weights", "message"),
    [
        (np.ones(3), np.ones(3), None, "shape"),
        (np.full((3, 2), np.nan), np.ones((3, 2)), None, "finite"),
        (np.ones((3, 2)), np.ones((2, 2)), None, "Velocities"),
        (np.ones((3, 2)), np.ones((3, 2)), [1, -1, 1], "Weights"),
    ],
)
def test_bad_input_is_refused(points, velocities, weights, message):
    with pytest.raises(ValueError, match=message):
        project(points, velocities, weights=weights)
