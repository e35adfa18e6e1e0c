"""Reading finds what is there, however it is stored, and nothing else."""

import dask.array as da
import numpy as np
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from sc_wasserstein._read.matrix import read_expression

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=8)
FORMS = st.sampled_from(
    [np.asfortranarray, sparse.csr_matrix, sparse.csc_array, lambda x: da.from_array(x, 3)]
)


@given(arrays(np.float32, SHAPES, elements=st.sampled_from([0, 0, 1, 2.5, -3, 70])), FORMS, st.data())
def test_a_scan_describes_the_chosen_rows_alone(x, form, data):
    rows = np.array(sorted(data.draw(st.sets(st.integers(0, len(x) - 1), min_size=1))))
    chosen = x[rows]
    spoilt = np.full_like(x, np.nan)
    spoilt[rows] = chosen
    expression = read_expression(AnnData(form(spoilt)), None, rows=rows, signed=True)
    np.testing.assert_array_equal(expression.take(np.arange(len(rows))).toarray(), chosen)
    np.testing.assert_array_equal(expression.totals, chosen.sum(axis=1))
    np.testing.assert_array_equal(expression.negative, (chosen < 0).any(axis=1))
    assert expression.is_integer == (2.5 not in chosen)


@given(
    arrays(np.float64, SHAPES, elements=st.floats(0, 9)),
    FORMS,
    st.sampled_from([np.nan, np.inf, 1e300, -1]),
    st.data(),
)
def test_one_bad_value_is_found_anywhere(x, form, bad, data):
    x.flat[data.draw(st.integers(0, x.size - 1))] = bad
    with pytest.raises(ValueError, match="1 cells have " + ("negative" if bad == -1 else "NaN or infinite")):
        read_expression(AnnData(form(x)), None)


def test_many_rows_come_in_blocks_and_in_order():
    x = sparse.random(2500, 9000, density=0.001, format="csr", dtype=np.float32, random_state=0).ceil()
    blocks = list(read_expression(AnnData(x), None).blocks())
    assert len(blocks) > 1
    assert (sparse.vstack(blocks) != x).nnz == 0
