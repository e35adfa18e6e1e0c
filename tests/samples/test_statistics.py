"""The tests of `samples`, against textbook ones and against simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.metrics import adjusted_rand_score

from sc_wasserstein._q_values import q_values
from sc_wasserstein.matching.batches import Batches
from sc_wasserstein.samples.counts import fold_changes, steady_sizes
from sc_wasserstein.samples.design import DonorDesign
from sc_wasserstein.samples.regression import Regression, moderated_test
from sc_wasserstein.samples.shifts import Shifts, rotation_test
from sc_wasserstein.samples.states import _ward_cuts


def design_of(n, *, paired=False, n_batches=1):
    number = np.arange(n)
    return DonorDesign.of(
        number % 2, number // 2 if paired else number, np.eye(n_batches)[number // 3 % n_batches]
    )


def test_the_regression_is_weighted_least_squares_and_holds_donors_out():
    rng, design = np.random.default_rng(0), design_of(14, n_batches=3)
    values, variances = rng.normal(size=(1, 1, 14)), rng.uniform(0.5, 3, (1, 14))
    variances[0, [6, 7, 8]] = np.inf  # a whole batch

    def effect(weights):
        columns = np.c_[np.arange(14) % 2, np.eye(3)[np.arange(14) // 3 % 3]]
        return np.linalg.lstsq(columns * np.sqrt(weights)[:, None], values[0, 0] * np.sqrt(weights))[0][0]

    fit = Regression.of(design, variances)
    assert fit.effect(values) == pytest.approx(effect(1 / variances[0]))
    assert fit.freedom == 11 - 3
    held_out = [effect((np.arange(14) != donor) / variances[0]) for donor in range(14)]
    assert_allclose(Shifts(fit, values).held_out()[0, 0], held_out, atol=1e-7)


@pytest.mark.parametrize("paired", [False, True])
def test_one_quantity_has_students_test(paired):
    values = np.random.default_rng(0).normal(size=(12, 1)) + 1.2 * (np.arange(12) % 2)[:, None]
    student = (stats.ttest_rel if paired else stats.ttest_ind)(values[1::2, 0], values[::2, 0])
    found = moderated_test(design_of(12, paired=paired), values, np.full((12, 1), 1e-4), 0.95)
    assert found["p_value"] == pytest.approx(student.pvalue, rel=0.05)
    assert_allclose([found["low"][0], found["high"][0]], student.confidence_interval(), atol=0.02)


@pytest.mark.parametrize(("n_donors", "n_directions"), [(4, 1), (5, 30), (40, 6)])
def test_the_rotation_test_is_uniform_however_the_directions_vary(n_donors, n_directions):
    rng, spreads = np.random.default_rng(0), 0.7 ** np.arange(n_directions)
    draws = rng.normal(size=(1000, n_donors, n_directions)) * spreads
    p_values = np.array([rotation_test(values, np.eye(n_donors)[0], n_donors) for values in draws])
    assert stats.kstest(p_values, "uniform").statistic < 0.06
    assert 0.002 < np.mean(p_values < 0.01) < 0.02


def test_the_rotation_test_has_no_gap_where_the_statistic_is_at_its_mean():
    spreads = np.diag(np.geomspace(1, 0.1, 30))
    angles = np.linspace(0, np.pi / 2, 3000)
    contrasts = np.outer(np.cos(angles), np.eye(30)[0]) + np.outer(np.sin(angles), np.eye(30)[-1])
    p_values = np.array([rotation_test(spreads, contrast, 30) for contrast in contrasts])
    assert -1e-4 < np.diff(p_values).min() <= np.diff(p_values).max() < 0.02


@pytest.mark.parametrize(("n_cases", "n_donors"), [(2, 4), (3, 6), (3, 40), (20, 40)])
def test_shifts_reject_at_their_level_when_some_donors_are_odd(n_cases, n_donors):
    rng, donors = np.random.default_rng(0), np.arange(n_donors)
    design = DonorDesign.of((donors < n_cases).astype(int), donors, np.ones((n_donors, 1)))
    values = rng.normal(size=(10, 1500, n_donors)) / np.sqrt(rng.chisquare(3, (1500, n_donors)))
    p_values = Shifts(Regression.of(design, np.ones((1500, n_donors))), values).p_values
    assert np.mean(p_values < 0.05) < 0.065
    assert np.mean(p_values < 0.005) < 0.012


def test_a_quantity_that_one_case_has_is_not_tested():
    values, noise = np.random.default_rng(0).normal(size=(12, 1)), np.ones((12, 1))
    noise[3::2] = np.inf
    assert np.isnan(moderated_test(design_of(12), values, noise, 0.95)["p_value"]).all()


def test_in_one_direction_the_rotation_test_is_students():
    values = np.r_[9, np.random.default_rng(0).normal(size=8)]
    student = 2 * stats.t.sf(values[0] / np.sqrt(np.mean(values[1:] ** 2)), 8)
    assert rotation_test(values[:, None], np.eye(9)[0], 9) == pytest.approx(student, rel=0.2)


@pytest.mark.parametrize("n", [6, 200])
def test_small_counts_of_small_samples_are_no_fold_change(n):
    rng, sizes = np.random.default_rng(0), np.tile([5.0, 1], n // 2)[:, None]
    counts = rng.poisson(sizes * np.geomspace(0.2, 50, 1500) * rng.gamma(10, 0.1, (n, 1500)))
    found = fold_changes(design_of(n), counts, steady_sizes(counts)[:, None], 0.95)
    assert 0.02 < np.mean(found["p_value"] < 0.05) < 0.075


@pytest.mark.parametrize(("count", "effect"), [(10, 1), (10, 4), (100, 7), (3000, 2)])
def test_intervals_hold_the_fold_change_however_small_the_counts(count, effect):
    rng, sizes = np.random.default_rng(0), np.linspace(0.5, 2, 16)[:, None]
    means = sizes * count * 2.0 ** (effect * (np.arange(16)[:, None] % 2 - 1))
    found = fold_changes(design_of(16), rng.poisson(means * rng.gamma(10, 0.1, (16, 300))), sizes, 0.95)
    assert np.mean((found["low"] < effect) & (effect < found["high"])) > (0.9 if effect < 5 else 0.75)
    assert np.median(found["effect"]) == pytest.approx(effect, rel=0.1)


@pytest.mark.parametrize("layout", [{"paired": True}, {"n_batches": 2}])
def test_donors_or_batches_that_lack_a_column_do_not_dilute_its_fold_change(layout):
    rng, design, sizes = np.random.default_rng(0), design_of(24, **layout), np.ones((24, 1))
    has_it = np.arange(24) // (2 if "paired" in layout else 3) % 2
    means = (has_it * 30 * 4.0**design.is_case)[:, None] * rng.gamma(10, 0.1, (24, 300))
    found = fold_changes(design, rng.poisson(means), sizes, 0.95)
    assert np.median(found["effect"]) == pytest.approx(2, abs=0.1)
    assert np.mean((found["low"] < 2) & (found["high"] > 2)) > 0.9


@pytest.mark.parametrize("layout", [{"paired": True}, {"n_batches": 3}])
@pytest.mark.parametrize("n", [8, 60])
def test_rates_that_differ_between_donors_or_batches_are_no_fold_change(layout, n):
    rng, design, sizes = np.random.default_rng(0), design_of(n, **layout), np.tile([3.0, 1], n // 2)[:, None]
    strata = np.arange(n) // 2 if "paired" in layout else design.batches.argmax(axis=1)
    rates = rng.lognormal(0, 1.5, (n, 1500))[strata] * np.geomspace(0.3, 50, 1500)
    counts = rng.poisson(sizes * rates * rng.gamma(10, 0.1, (n, 1500)))
    p_values = fold_changes(design, counts, sizes, 0.95)["p_value"]
    assert 0.015 < np.mean(p_values < 0.05) < 0.075
    assert np.mean(p_values < 0.001) < 0.004


def test_a_state_of_one_donor_is_no_fold_change():
    counts = np.zeros((200, 1))
    counts[0] = 500
    assert fold_changes(design_of(200), counts, np.tile([1.0, 3], 100)[:, None], 0.95)["p_value"] > 0.2


def test_sizes_follow_the_columns_that_stay():
    counts = np.tile([[400.0, 300, 200, 100], [4000, 300, 200, 100]], (5, 1))
    sizes = steady_sizes(counts)
    assert sizes[1] / sizes[0] == pytest.approx(1, abs=0.1)


def test_equal_weights_give_benjamini_and_hochberg():
    p_values = np.random.default_rng(0).beta(0.3, 1, 50)
    found = q_values(np.r_[p_values, np.nan], np.full(51, 3.0))
    assert_allclose(found, np.r_[stats.false_discovery_control(p_values), np.nan])


def test_findings_that_move_together_count_as_their_root():
    assert_allclose(q_values(np.full(16, 0.01), move_together=True), 0.04)


def test_the_tree_is_wards():
    points = np.random.default_rng(0).normal(size=(40, 3))
    ours = _ward_cuts(points, Batches.of(np.arange(40)), [3, 11])
    for cut, n_groups in zip(ours, (3, 11), strict=True):
        assert adjusted_rand_score(cut, cut_tree(linkage(points, "ward"), n_groups).ravel()) == 1
