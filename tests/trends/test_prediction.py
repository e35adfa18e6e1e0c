from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sc_wasserstein.trends import METHODS, Population, Recipe, energy_distance, predict, score
from sc_wasserstein.trends.prediction import carried

# What a forecast adds moves the genes away from the closed forms, on purpose.
UNBIASED = {
    name: replace(METHODS[name].unbiased(), subpopulations=False) for name in METHODS if name != "fixed_mix"
}


def predicted(target, references, recipe=None):
    result = predict(
        Population(target), [[Population(state) for state in course] for course in references], recipe
    )
    return result, result.states[-1].values.toarray()


def expression(rng, rates, n=80):
    return np.log1p(rng.poisson(rates, (n, np.shape(rates)[-1])))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_references", [1, 3])
def test_translation_gives_difference_in_differences(method, n_references):
    rng = np.random.default_rng(0)
    target, shift = rng.normal(size=(45, 5)), rng.normal(0, 30, size=5)
    baselines = [rng.normal(r, 1 + r, (60, 5)) for r in range(n_references)]
    references = [[before, before + shift, before + 2 * shift] for before in baselines]
    assert_allclose(
        predicted(target, references, replace(METHODS[method], persistence=False))[1],
        target + 2 * shift,
        atol=0.01,
    )


@pytest.mark.parametrize("method", UNBIASED)
@given(seed=st.integers(0, 999), sizes=st.tuples(*[st.integers(2, 50)] * 3))
def test_signed_data_keep_the_mean_trend(method, seed, sizes):
    rng = np.random.default_rng(seed)
    target, before, after = (rng.gamma(1 + n % 3, size=(n, 6)) - 3 for n in sizes)
    values = predicted(target, [[before, after]], replace(UNBIASED[method], n_steps=2, max_cells=30))[1]
    assert_allclose(
        values.mean(axis=0) - target.mean(axis=0), after.mean(axis=0) - before.mean(axis=0), atol=1e-4
    )


@pytest.mark.parametrize("method", UNBIASED)
@pytest.mark.parametrize("n_references", [2, 4])
def test_signed_data_keep_the_weighted_mean_trend(method, n_references):
    rng = np.random.default_rng(0)
    clouds = rng.normal(rng.normal(size=(1 + n_references, 3, 1, 20)), size=(1 + n_references, 3, 40, 20))
    result, values = predicted(clouds[0, 0], clouds[1:, :: 2 if method == "default" else 1], UNBIASED[method])
    means = clouds.mean(axis=2)
    assert_allclose(
        values.mean(axis=0), means[0, 0] + result.weights @ (means[1:, 2] - means[1:, 0]), atol=1e-5
    )


@pytest.mark.parametrize("offset", [0, 5, 100])
@pytest.mark.parametrize(("method", "tolerance"), [("paper", 1e-3), ("default", 0.3)])
def test_baselines_of_one_shape_reproduce_a_non_linear_change(offset, method, tolerance):
    rng, cluster = np.random.default_rng(0), np.arange(300) % 3
    before, change = rng.normal(np.c_[20 * cluster, 0 * cluster]), np.c_[0 * cluster, 6 * (cluster == 1)]
    start, *reference = (Population(cloud, cloud) for cloud in (before + offset, before, before + change))
    (state,) = predict(start, [reference], METHODS[method]).states
    for moved in (state.values.toarray(), state.coordinates):
        assert np.linalg.norm(moved - before - offset - change, axis=1).mean() < tolerance


def test_one_coordinate_follows_the_quantile_formula():
    clouds = np.sort(np.random.default_rng(0).gamma([[[1]], [[2]], [[5]]], size=(3, 100, 1)), axis=1)
    target, *reference = (Population(cloud, cloud) for cloud in clouds)
    assert_allclose(
        predict(target, [reference], METHODS["paper"]).states[0].coordinates,
        clouds[0] + clouds[2] - clouds[1],
    )


def test_unchanged_references_leave_sparse_expression_unchanged():
    rng = np.random.default_rng(0)
    target, *baselines = (expression(rng, rng.gamma(1, size=30)) for _ in range(4))
    assert_allclose(predicted(target, [[before, before] for before in baselines])[1], target, atol=1e-5)


def test_equal_baselines_reproduce_each_genes_distribution():
    rng = np.random.default_rng(0)
    before, after = (expression(rng, rng.gamma(1, size=30)) for _ in range(2))
    assert_allclose(
        np.sort(predicted(before, [[before, after]], UNBIASED["default"])[1], axis=0),
        np.sort(after, axis=0),
        atol=1e-5,
    )


def test_expression_has_realistic_zeros_and_variances():
    rng = np.random.default_rng(0)
    rates, fold = rng.gamma(0.7, size=60) * rng.lognormal(0, 0.2, (4, 60)), rng.lognormal(0, 1, 60)
    (target, truth), *references = [[expression(rng, r, 200), expression(rng, r * fold, 200)] for r in rates]
    values, unrefined = (predicted(target, references, METHODS[name])[1] for name in ("default", "paper"))
    assert min(values.min(), unrefined.min()) == 0
    assert (values == 0).mean() == pytest.approx((truth == 0).mean(), abs=0.02)
    assert values.var(axis=0).mean() == pytest.approx(truth.var(axis=0).mean(), rel=0.15)
    assert energy_distance(values, truth) < energy_distance(unrefined, truth)


@pytest.mark.parametrize("max_cells", [1000, 60])
def test_two_clusters_keep_their_own_responses(max_cells):
    rng, second = np.random.default_rng(0), np.arange(300) % 2
    centres, responses = np.array([[-5, 0, 0], [5, 0, 0]]), np.array([[0, 4, 0], [0, 0, -4]])
    target, before, after = rng.normal(0, 0.5, (3, 300, 3)) + centres[second]
    moved = predicted(target + 1, [[before, after + responses[second]]], Recipe(max_cells=max_cells))[1]
    assert np.median(np.linalg.norm(moved - target - 1 - responses[second], axis=1)) < 0.8


def test_the_reference_that_resembles_the_target_decides():
    rng = np.random.default_rng(0)
    centres, changes = rng.normal(0, 3, (2, 2, 20))
    references = [
        [rng.normal(centres[k], size=(60, 20)), rng.normal(centres[k] + changes[k], size=(60, 20))]
        for k in (0, 0, 1, 1)
    ]
    result, values = predicted(rng.normal(centres[1], size=(60, 20)), references)
    assert result.weights[2:].sum() > 0.98
    assert_allclose(values.mean(axis=0), centres[1] + changes[1], atol=0.6)


def test_a_tiny_reference_gets_little_weight():
    rng = np.random.default_rng(0)
    references = [[rng.normal(size=(60, 40)), rng.normal(1, size=(n, 40))] for n in (60, 60, 2)]
    assert predicted(rng.normal(size=(60, 40)), references)[0].weights[2] < 0.1


def test_baseline_gaps_are_discounted_only_as_far_as_references_show():
    rng = np.random.default_rng(0)

    def batch(offset=0):
        return rng.normal(10 + offset + rng.normal(size=40), size=(50, 40))

    references = [[batch(), batch()] for _ in range(5)]
    assert predicted(batch(), references)[0].persistence[0] < 0.3
    assert predicted(batch(offset=10), references)[0].persistence[0] > 0.9


def test_blocks_of_genes_do_not_change_the_result(monkeypatch):
    target, before, after = np.random.default_rng(0).normal(size=(3, 40, 25))
    whole = predicted(target, [[before, after]], METHODS["paper"])[1]
    monkeypatch.setattr(carried, "BLOCK_ENTRIES", 150)
    assert_allclose(predicted(target, [[before, after]], METHODS["paper"])[1], whole, atol=1e-6)


@pytest.mark.parametrize("method", UNBIASED)
def test_wide_coordinates_keep_the_whole_mean_shift(method):
    clouds = np.random.default_rng(0).normal(size=(3, 40, 120))
    target, *reference = (Population(cloud[:, :3], cloud) for cloud in clouds)
    moved = predict(target, [reference], replace(UNBIASED[method], n_steps=2)).states[0].coordinates
    assert_allclose((moved - clouds[0]).mean(axis=0), (clouds[2] - clouds[1]).mean(axis=0), atol=1e-9)


def test_scores_of_the_truth_and_of_no_change():
    before = np.random.default_rng(0).normal(size=(200, 8))
    shift = np.array([3, -2, 0, 0, 0, 0, 0, 0])
    baseline, truth = Population(before), Population(before + shift)
    best, idle = score(truth, baseline, truth), score(baseline, baseline, truth)
    assert (best["w2"], best["r2_change"], best["gene_recovery"], best["covariance_error"]) == (0, 1, 1, 0)
    assert (idle["r2_change"], idle["gene_recovery"]) == (0, 0)
    assert idle["w2"] == pytest.approx(np.linalg.norm(shift), rel=1e-5)
    assert score(Population(2 * before), baseline, truth)["variance_error"] == pytest.approx(3, rel=0.1)


def test_energy_distance_between_uniforms_has_its_closed_form():
    a, b = np.random.default_rng(0).random((2, 1500, 1))
    assert energy_distance(a, b + 2) == pytest.approx(4 - 2 / 3, abs=0.05)


def test_populations_that_disagree_are_refused():
    cells = Population(np.eye(3))
    with pytest.raises(ValueError, match="at least one reference"):
        predict(cells, [])
    with pytest.raises(ValueError, match="same genes"):
        predict(cells, [[cells, Population(np.eye(4))]])
    with pytest.raises(ValueError, match="rows of coordinates"):
        Population(np.eye(3), np.eye(2))


@pytest.mark.parametrize("n_genes", [2, 6, 30])
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_genes_that_a_treatment_couples_are_coupled_in_the_values(n_genes, correlation):
    rng, covariance = np.random.default_rng(0), np.eye(n_genes)
    coupled = max(n_genes // 3, 2)
    covariance[:coupled, :coupled] += correlation * (1 - np.eye(coupled))
    target, before = rng.normal(size=(2, 1000, n_genes))
    values = predicted(target + 3, [[before, rng.multivariate_normal(np.zeros(n_genes), covariance, 1000)]])[
        1
    ]
    assert np.corrcoef(values.T)[0, 1:coupled].mean() == pytest.approx(correlation, abs=0.08)


def test_genes_are_switched_on_together_where_only_some_cells_respond():
    rng = np.random.default_rng(0)
    responds = rng.random((400, 1)) < 0.3
    rates = np.c_[0.05 + 4 * responds * np.ones(20), np.ones((400, 40))]
    target, before = (expression(rng, np.r_[np.full(20, 0.05), np.ones(40)], 400) for _ in range(2))
    after = expression(rng, rates, 400)
    values, pairs = predicted(target, [[before, after]])[1], np.triu_indices(20, 1)
    ours, real = (np.corrcoef(cells[:, :20].T)[pairs].mean() for cells in (values, after))
    assert ours == pytest.approx(real, abs=0.08)


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_cells_that_move_to_a_new_state_keep_their_weight_among_several_types(share):
    rng, markers = np.random.default_rng(0), np.kron(np.eye(3), np.ones(10))
    rates = np.c_[np.full((600, 20), 0.05), 0.05 + 3 * markers[np.arange(600) % 3]]
    target, before = (expression(rng, rates, 600) for _ in range(2))
    rates[: round(600 * share), :20] = 4
    after = expression(rng, rates, 600)
    values = predicted(target, [[before, after]])[1]
    assert values[:, :20].mean() == pytest.approx(after[:, :20].mean(), rel=0.15)
