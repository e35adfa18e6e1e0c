"""However counts were normalised, they are read as the same molecules."""

import numpy as np
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sc_wasserstein._read.matrix import read_expression


def simulate(n_cells=151, n_genes=300, depth=400, seed=0):
    rng = np.random.default_rng(seed)
    rates = np.outer(rng.lognormal(0, 0.3, n_cells), rng.dirichlet(np.full(n_genes, 0.4)))
    return rng.poisson(depth * rates).astype(float)


COUNTS = simulate()
TOTALS = COUNTS.sum(axis=1, keepdims=True)
SIZE_FACTORS = {
    "none": 1,
    "median": TOTALS / np.median(TOTALS),
    "per million": TOTALS / 1e6,
    "proportions": TOTALS,
    "pooled": np.random.default_rng(1).lognormal(0, 0.4, TOTALS.shape),
    "without the top genes": COUNTS[:, COUNTS.mean(axis=0) < 5].sum(axis=1, keepdims=True) / 1e4,
    "two target sums": TOTALS / np.where(np.arange(151) < 70, 1e4, 300)[:, None],
}


def read(x, layer=None, uns=None, **options):
    adata = AnnData(x.astype(np.float32), uns=uns)
    adata.layers["copy"] = adata.X
    return read_expression(adata, layer, **options)


def common_scale(expression):
    return expression.units.log_normalise(expression.take(np.arange(expression.shape[0]))).toarray()


@pytest.mark.parametrize("factors", SIZE_FACTORS)
@pytest.mark.parametrize("base", [None, np.e, 2, 10, 3])
def test_any_size_factors_and_base_give_the_counts_scale(factors, base):
    x = COUNTS / SIZE_FACTORS[factors]
    expression = read(x if base is None else np.log1p(x) / np.log(base))
    assert expression.units.kind == ("counts" if base is None else "logarithms")
    expected = np.log1p(COUNTS * np.median(TOTALS) / TOTALS)
    np.testing.assert_allclose(common_scale(expression), expected, atol=2e-3)


@given(st.floats(0.01, 100))
def test_scaled_counts_are_whole_molecules(factor):
    expression = read(COUNTS * factor)
    assert expression.units.is_discrete
    assert expression.units.molecule == pytest.approx(factor, rel=1e-4)


@pytest.mark.parametrize("factor", [1, 0.99, 3])
def test_the_way_back_undoes_the_way_there(factor):
    expression = read(COUNTS * factor)
    units, block = expression.units, expression.take(np.arange(151))
    outside, rng = np.zeros(151), np.random.default_rng(0)
    restored, _ = units.from_common(units.to_common(block), expression.totals, outside, rng)
    assert (abs(restored - block) > 1e-3).mean() < 1e-4


@pytest.mark.parametrize("largest", [5, 15, 50])
def test_counts_with_ambient_molecules_taken_off_are_counts(largest):
    shallow = COUNTS[:, COUNTS.max(axis=0) < largest]
    corrected = shallow * np.random.default_rng(0).uniform(0.7, 1, shallow.shape)
    assert read(corrected).units.kind == "counts"
    logarithms = np.log2(1 + 1e4 * corrected / corrected.sum(axis=1, keepdims=True))
    assert read(logarithms).units.base == 2


@pytest.mark.parametrize("decimals", [2, 3])
def test_logarithms_saved_as_text_keep_their_base(decimals):
    assert read(np.log2(1 + 1e4 * COUNTS / TOTALS).round(decimals)).units.base == 2


@pytest.mark.parametrize(("base", "decimals"), [(None, 0), (None, 1), (2, 1), (np.e, 1), (10, 1)])
@pytest.mark.parametrize("target", [1e4, 1e6])
def test_coarsely_rounded_values_keep_their_units_and_depth(base, decimals, target):
    scaled = target * COUNTS / TOTALS
    expression = read((scaled if base is None else np.log1p(scaled) / np.log(base)).round(decimals))
    assert expression.units.kind == ("counts" if base is None else "logarithms")
    assert expression.units.base == (base or np.e)
    assert expression.units.depth == pytest.approx(np.median(TOTALS), rel=0.05)


def test_deep_counts_that_never_fall_to_one_are_not_taken_for_rounded_ones():
    antibodies = np.random.default_rng(0).poisson(np.geomspace(8, 500, 200), (100, 200))
    units = read(antibodies).units
    assert (units.is_discrete, units.molecule) == (True, 1)


def test_logarithms_of_some_genes_keep_their_normalisation():
    logarithms = np.log1p(COUNTS * np.median(TOTALS) / TOTALS)[:, :150]
    expression = read(logarithms)
    assert not expression.units.totals_are_depth
    np.testing.assert_allclose(common_scale(expression), logarithms, atol=0.01)


def test_a_recorded_base_counts_only_for_x_and_only_if_the_values_are_silent():
    record = {"log1p": {"base": 2}}
    imputed = np.random.default_rng(0).gamma(2, 1, (50, 40))
    assert read(imputed).units.base == np.e
    assert read(imputed, uns=record).units.base == 2
    assert read(imputed, "copy", uns=record).units.base == np.e
    assert read(np.log1p(COUNTS), uns=record).units.base == np.e
    assert read(COUNTS, uns=record).units.kind == "counts"


def test_dense_large_values_are_intensities_and_signed_ones_measurements():
    values = np.random.default_rng(0).gamma(2, 40, (50, 20))
    assert read(values).units.kind == "intensities"
    assert read(values - 5, signed=True).units.kind == "measurements"


@pytest.mark.parametrize("n_first", [3, 75, 148])
@pytest.mark.parametrize("first", [COUNTS, COUNTS / TOTALS * 1e6, np.log2(1 + COUNTS)])
def test_cells_in_different_units_are_refused(first, n_first):
    joined = np.vstack([first[:n_first], np.log1p(1e4 * COUNTS / TOTALS)[n_first:]])
    with pytest.raises(ValueError, match=r"not all in the same units.*units='counts'"):
        read(joined)


def test_one_cell_of_counts_among_logarithms_is_refused():
    with pytest.raises(ValueError, match="some cells are in other units"):
        read(np.vstack([COUNTS[:1] * 100, np.log1p(COUNTS[1:])]))


@pytest.mark.parametrize("depth", [8, 30, 100, 5000])
@pytest.mark.parametrize("target", [None, 1, 100, 1e4])
def test_logarithms_of_any_depth_are_not_taken_for_a_mixture(depth, target):
    counts = simulate(1500, 40, depth)
    counts = counts[counts.any(axis=1)]
    linear = counts if target is None else target * counts / counts.sum(axis=1, keepdims=True)
    assert str(read(np.log1p(linear)).units) == "natural logarithms"


def test_stated_units_are_believed_unless_impossible():
    assert read(np.log1p(COUNTS), units="counts").units.kind == "counts"
    assert read(np.minimum(COUNTS, 9), units="log2").units.base == 2
    for x, units, match in (
        (COUNTS * 10, "ln", "too large"),
        (COUNTS - 1, "counts", "negative"),
        (COUNTS, "log", "'log2'"),
    ):
        with pytest.raises(ValueError, match=match):
            read(x, units=units, signed=True)


@pytest.mark.parametrize("clean", [COUNTS, np.log1p(1e4 * COUNTS / TOTALS)])
@pytest.mark.parametrize("share", [1e-4, 1])
def test_rounding_noise_changes_nothing(clean, share):
    rng = np.random.default_rng(0)
    noisy = clean + rng.choice([-1e-7, 1e-7], clean.shape) * (rng.random(clean.shape) < share)
    found, expected = read(noisy), read(clean)
    assert (found.units.kind, found.units.is_discrete) == (expected.units.kind, expected.units.is_discrete)
    np.testing.assert_array_equal(found.n_detected, expected.n_detected)
    np.testing.assert_allclose(common_scale(found), common_scale(expected), atol=1e-4)


@pytest.mark.parametrize("n_droplets", [20, 20_000])
def test_droplets_are_not_cells(n_droplets):
    cells = simulate(n_genes=600, depth=2000)
    droplets = sparse.random(n_droplets, 600, 0.008, rng=0).ceil()
    expression = read(sparse.vstack([sparse.csr_array(cells), droplets], format="csr"))
    np.testing.assert_array_equal(np.flatnonzero(expression.is_cell), np.arange(151))
    assert expression.units == read(cells).units


def test_a_panel_that_is_shallow_throughout_keeps_its_cells():
    panel = simulate(n_genes=100, depth=6)
    np.testing.assert_array_equal(read(panel).is_cell, panel.any(axis=1))
