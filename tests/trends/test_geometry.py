from itertools import product

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_lyapunov

from sc_wasserstein.trends import (
    Gaussian,
    GradientField,
    exp_map,
    follow_trend,
    geodesic,
    log_map,
    parallel_transport,
    project,
)

START = Gaussian(np.zeros(3), np.diag([4, 1, 0.25]))
END = Gaussian(np.array([3.0, -1, 2]), np.array([[1, 0.9, 0.5], [0.9, 1.5, 1.4], [0.5, 1.4, 3]]))
FIELD = GradientField(
    START.mean, np.array([1.0, 2, 0]), np.array([[0.2, 0.3, 0], [0.3, -0.2, 0.3], [0, 0.3, 0.4]])
)


def exact_cloud(gaussian, n=200):
    """Points with exactly these moments."""
    points = np.random.default_rng(0).normal(size=(n, len(gaussian.mean)))
    return pushed(points, gaussian)


def pushed(points, gaussian):
    return points + Gaussian.fit(points).log(gaussian)(points)


def rms(vectors):
    return np.sqrt(np.mean(np.vecdot(vectors, vectors)))


def affine_transport(source, target, velocities, n_steps):
    return geodesic(source, target).transport(velocities, n_steps, affine=True)(target)


def test_gaussian_log_is_the_brenier_map():
    matrix, offset = ot.gaussian.bures_wasserstein_mapping(
        START.mean, END.mean, START.covariance, END.covariance
    )
    points = exact_cloud(START)
    assert_allclose(points + START.log(END)(points), points @ matrix + offset, atol=1e-8)
    assert_allclose(START.exp(START.log(END)).covariance, END.covariance, atol=1e-9)


def test_gaussian_transport_solves_the_lyapunov_equation():
    gap = START.log(END).matrix

    def slope(time, flat):
        stretch, a = np.eye(3) + time * gap, flat.reshape(3, 3)
        s, k = stretch @ START.covariance @ stretch, gap @ np.linalg.inv(stretch)
        return solve_continuous_lyapunov(s, -(a @ k @ s + s @ k @ a)).ravel()

    expected = solve_ivp(slope, (0, 1), FIELD.matrix.ravel(), rtol=1e-9, atol=1e-11).y[:, -1].reshape(3, 3)
    moved = START.transport(FIELD, END)
    assert_allclose(moved.matrix, expected, atol=1e-6)
    assert_allclose(moved.shift, FIELD.shift)
    energies = [np.trace(f.matrix @ g.covariance @ f.matrix) for f, g in ((FIELD, START), (moved, END))]
    assert energies[1] == pytest.approx(energies[0], rel=1e-6)


def test_singular_gaussians_behave_as_in_their_own_subspace():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 3)))[0]
    start, end = (Gaussian(basis @ g.mean, basis @ g.covariance @ basis.T) for g in (START, END))
    field = GradientField(start.mean, basis @ FIELD.shift, basis @ FIELD.matrix @ basis.T)
    assert_allclose(
        start.transport(field, end).matrix, basis @ START.transport(FIELD, END).matrix @ basis.T, atol=1e-6
    )


@given(seed=st.integers(0, 999), sizes=st.tuples(*[st.integers(1, 6)] * 3))
def test_gaussians_of_any_ranks_gain_no_energy(seed, sizes):
    rng = np.random.default_rng(seed)
    before, after, target = (Gaussian.fit(rng.normal(size=(n, 4))) for n in sizes)
    field = before.log(after)
    moved = before.transport(field, target)
    start, end = (np.trace(f.matrix @ g.covariance @ f.matrix) for f, g in ((field, before), (moved, target)))
    assert end <= start * (1 + 1e-4) + 1e-9
    assert_allclose(moved.shift, after.mean - before.mean)


def test_gaussians_refuse_a_field_that_is_not_affine():
    points = exact_cloud(START)
    with pytest.raises(ValueError, match="affine"):
        START.exp(project(points, points**2))


@given(seed=st.integers(0, 999), n=st.integers(1, 40), m=st.integers(1, 40))
def test_geodesics_have_the_length_of_w2_and_constant_speed(seed, n, m):
    rng = np.random.default_rng(seed)
    source, target, a, b = rng.normal(size=(n, 3)), rng.normal(1, 2, (m, 3)), rng.random(n), rng.random(m)
    path = geodesic(source, target, source_weights=a, target_weights=b)
    assert path.length**2 == pytest.approx(ot.emd2(a / a.sum(), b / b.sum(), ot.dist(source, target)))
    part = geodesic(source, path.at(0.3), source_weights=a, target_weights=path.mass)
    assert part.length == pytest.approx(0.3 * path.length)


def test_exp_undoes_log():
    source, target = np.random.default_rng(0).normal(size=(2, 60, 3))
    assert geodesic(exp_map(source, log_map(source, target)), target).length < 1e-7


def test_a_weight_counts_like_repeating_a_point():
    source, target = np.random.default_rng(0).normal(size=(2, 12, 2))
    repeats = np.arange(12) % 3
    weighted = log_map(source, target, target_weights=repeats)
    assert_allclose(weighted, log_map(source, np.repeat(target, repeats, axis=0)), atol=1e-12)


@given(seed=st.integers(0, 999), sizes=st.tuples(*[st.integers(2, 60)] * 3), projection=st.booleans())
def test_the_mean_trend_is_kept(seed, sizes, projection):
    rng = np.random.default_rng(seed)
    clouds, weights = (
        [rng.gamma(1 + n % 3, size=(n, 3)) for n in sizes],
        [rng.dirichlet(np.ones(n)) for n in sizes],
    )
    options = {"target_weights": weights[0], "reference_weights": weights[1:], "projection": projection}
    (moved,) = follow_trend(clouds[0], clouds[1:], n_steps=3, **options)
    assert_allclose(
        weights[0] @ (moved - clouds[0]), weights[2] @ clouds[2] - weights[1] @ clouds[1], atol=1e-7
    )


def test_equal_baselines_reproduce_the_change():
    before = exact_cloud(START)
    for after, projection in product((pushed(before, END), before + np.tanh(before)), (True, False)):
        assert_allclose(follow_trend(before, [before, after], projection=projection)[0], after, atol=1e-6)


def test_translation_gives_difference_in_differences():
    rng = np.random.default_rng(0)
    reference, target, shift = rng.normal(size=(80, 3)), rng.gamma(2, size=(55, 3)), np.array([5, -2, 1])
    course = follow_trend(target, [reference, reference + shift, reference + 3 * shift])
    assert_allclose(course, [target + shift, target + 3 * shift], atol=1e-6)


def test_one_dimension_agrees_with_the_quantile_formula():
    target, before = np.sort(np.random.default_rng(0).gamma([[[2]], [[5]]], size=(2, 300, 1)), axis=1)
    after = before + np.log(before)
    expected = target + after - before
    assert_allclose(follow_trend(target, [before[::-1], after], projection=False)[0], expected)
    assert rms(follow_trend(target, [before[::-1], after])[0] - expected) < 0.03 * rms(after - before)


def test_one_step_has_an_error_of_second_order_at_least():
    source, errors = exact_cloud(START), []
    for time in (0.2, 0.1, 0.05):
        target = source + time * START.log(END)(source)
        exact = START.transport(FIELD, Gaussian.fit(target))(target)
        errors.append(rms(affine_transport(source, target, FIELD(source), 1) - exact))
    assert np.all(np.log2(np.divide(errors[:-1], errors[1:])) > 1.8)


def test_errors_in_the_field_and_its_norm_fall_as_one_over_the_steps():
    source = exact_cloud(START)
    target = pushed(source, END)
    exact = START.transport(FIELD, END)(target)
    moved = [affine_transport(source, target, FIELD(source), n) for n in (5, 10, 20, 40)]
    errors = np.array([[rms(v - exact), rms(exact) - rms(v)] for v in moved])
    assert_allclose(errors[:-1] / errors[1:], 2, rtol=0.1)
    unprojected = parallel_transport(source, target, FIELD(source), projection=False)
    assert rms(unprojected - exact) > 10 * errors[2, 0]


def test_the_error_over_a_time_course_falls_as_one_over_the_steps():
    reference = [exact_cloud(START, 18)]  # too few points for knots, so the closed form is the limit
    exact = [pushed(reference[0], END)]
    for _ in range(2):
        change = GradientField(reference[-1].mean(axis=0), FIELD.shift, FIELD.matrix / 20)
        moved = Gaussian.fit(reference[-1]).transport(change, Gaussian.fit(exact[-1]))
        exact.append(exact[-1] + moved(exact[-1]))
        reference.append(reference[-1] + change(reference[-1]))
    errors = [rms(follow_trend(exact[0], reference, n_steps=n)[-1] - exact[-1]) for n in (2, 4, 8)]
    assert_allclose(np.divide(errors[:-1], errors[1:]), 2, rtol=0.2)


def test_the_error_falls_with_the_sample_size():
    def error(n, seed):
        rng = np.random.default_rng(seed)
        source, target = (rng.multivariate_normal(g.mean, g.covariance, n) for g in (START, END))
        return rms(parallel_transport(source, target, FIELD(source)) - START.transport(FIELD, END)(target))

    small, large = (np.mean([error(n, seed) for seed in range(3)]) for n in (50, 800))
    assert large < small / 2


def test_bad_requests_are_refused():
    points = np.zeros((3, 2))
    with pytest.raises(ValueError, match="2 and 4 dimensions"):
        geodesic(points, np.zeros((3, 4)))
    with pytest.raises(ValueError, match="n_steps"):
        parallel_transport(points, points, points, n_steps=0)
    with pytest.raises(MemoryError, match=r"1,000,000 points needs about .* GB"):
        geodesic(np.zeros((10**6, 1)), np.zeros((10**6, 1)))
