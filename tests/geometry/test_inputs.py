"""Ordinary input in any form gives one result, and bad input a clear error with nothing written."""

import tracemalloc

import anndata as ad
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import assume, example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import io, sparse

import sc_wasserstein as sw
from sc_wasserstein._limits import BYTES_PER_PAIR


def untidy(x):
    """Unsorted indices, and every zero stored."""
    n, m = x.shape
    return sparse.csr_matrix((x[:, ::-1].flatten(), np.tile(np.arange(m)[::-1], n), np.arange(n + 1) * m))


FORMS = {
    "int64": lambda x: x.astype(np.int64),
    "uint16": lambda x: x.astype(np.uint16),
    "float16": lambda x: x.astype(np.float16),
    "float64, Fortran": lambda x: np.asfortranarray(x, dtype=np.float64),
    "csr_array": sparse.csr_array,
    "csc_matrix": sparse.csc_matrix,
    "csc_array of integers": lambda x: sparse.csc_array(x.astype(np.int32)),
    "untidy": untidy,
    "dask": lambda x: da.from_array(x, chunks=(17, 25)),
    "sparse dask": lambda x: da.from_array(x, chunks=(17, -1)).map_blocks(sparse.csr_matrix),
}


def assert_same(result, expected, atol=0.0):
    for slot in ("obsp", "varp"):
        np.testing.assert_allclose(
            getattr(result, slot)["wsv"], getattr(expected, slot)["wsv"], rtol=0, atol=atol
        )


def assert_refused(adata, match, error=ValueError, **options):
    before = repr(adata)
    with pytest.raises(error, match=match):
        sw.tl.singular_vectors(adata, **options)
    assert repr(adata) == before


@pytest.mark.parametrize("form", FORMS)
def test_storage_changes_nothing(counts, fitted, form):
    counts.X = x = FORMS[form](counts.X.toarray())
    stored = x.data.copy() if sparse.issparse(x) else None
    sw.tl.singular_vectors(counts)
    sw.tl.gene_modules(counts)
    sw.tl.gene_modules(fitted)
    assert_same(counts, fitted)
    pd.testing.assert_frame_equal(counts.obsm["wsv_module_scores"], fitted.obsm["wsv_module_scores"])
    assert counts.X is x
    assert stored is None or np.array_equal(x.data, stored)


@pytest.mark.parametrize("form", ["int64", "csr_array", "csc_matrix"])
def test_backed_files(counts, fitted, form, tmp_path):
    counts.X = FORMS[form](counts.X.toarray())
    counts.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_refused(backed[:50], "to_memory")
    sw.tl.singular_vectors(backed)
    assert_same(backed, fitted)
    assert_same(sw.tl.singular_vectors(backed, copy=True), fitted)
    backed.file.close()
    with h5py.File(tmp_path / "cells.h5ad") as file:
        assert "wsv" not in file["uns"]


@pytest.mark.filterwarnings("ignore:.*no longer positional")  # within anndata 0.12.0
def test_10x_folders_and_csv(counts, fitted, tmp_path):
    io.mmwrite(tmp_path / "matrix.mtx", counts.X.T.astype(int))
    pd.DataFrame([counts.var_names] * 2).T.to_csv(tmp_path / "genes.tsv", sep="\t", header=False, index=False)
    counts.obs_names.to_series().to_csv(tmp_path / "barcodes.tsv", header=False, index=False)
    counts.to_df().to_csv(tmp_path / "counts.csv")
    for adata in (sc.read_10x_mtx(tmp_path), ad.io.read_csv(tmp_path / "counts.csv")):
        assert_same(sw.tl.singular_vectors(adata, copy=True), fitted)


@pytest.mark.parametrize("target_sum", [None, 1, 30, 1e4, 1e6])
@pytest.mark.parametrize("log", [True, False])
def test_counts_and_their_normalised_forms_agree(simulate, target_sum, log):
    adata = simulate([40, 30, 21], depth=100)
    expected = sw.tl.singular_vectors(adata, copy=True)
    sc.pp.normalize_total(adata, target_sum=target_sum)
    if log:
        sc.pp.log1p(adata)
    sw.tl.singular_vectors(adata)
    assert_same(adata, expected, atol=2e-3)
    assert adata.uns["wsv"]["settings"]["read_as"] == ("logarithms" if log else "counts")


def test_log1p_is_scanpys_normalisation(counts):
    ours = sw.tl.singular_vectors(counts, transform="log1p", copy=True)
    sc.pp.normalize_total(counts)
    sc.pp.log1p(counts)
    for transform in (None, "log1p"):
        assert_same(sw.tl.singular_vectors(counts, transform=transform, copy=True), ours, atol=2e-3)


def test_a_view_leaves_its_parent_alone(fitted):
    before = fitted.uns["wsv"]["mu"], fitted.obsp["wsv"].copy()
    view = fitted[:50]
    expected = sw.tl.singular_vectors(view, copy=True)
    sw.tl.singular_vectors(view)
    sw.tl.gene_modules(fitted[:50])
    assert_same(view, expected)
    assert fitted.uns["wsv"]["mu"] == before[0]
    assert "wsv_module" not in fitted.var
    np.testing.assert_array_equal(fitted.obsp["wsv"], before[1])


def test_layers_and_masks(counts, fitted):
    counts.layers["counts"], counts.X = counts.X, -counts.X
    assert_refused(counts, r"90 cells have negative values.*layer='counts'")
    assert_same(sw.tl.singular_vectors(counts, layer="counts", copy=True), fitted)
    counts.var["highly_variable"] = np.arange(60) < 30
    for options, expected in (
        ({"mask_var": "highly_variable"}, range(30)),
        ({"mask_var": "highly_variable", "keep_genes": "gene40"}, [*range(30), 40]),
        ({"mask_var": None}, range(60)),
    ):
        result = sw.tl.singular_vectors(counts, layer="counts", copy=True, **options)
        assert list(np.flatnonzero(result.var["wsv_used"])) == list(expected)
        assert sparse.issparse(result.varp["wsv"]) == (len(expected) < 60)


@pytest.mark.parametrize("transform", ["auto", "log1p", None])
@pytest.mark.parametrize("dense", [True, False])
def test_empty_cells_and_genes_change_nothing(counts, transform, dense):
    options = {"transform": transform, "dense": dense, "copy": True}
    expected = sw.tl.singular_vectors(counts, **options)
    padded = ad.AnnData(np.insert(np.insert(counts.X.toarray(), [0, 7], 0, axis=0), 3, 0, axis=1))
    with pytest.warns(sw.DataWarning, match="2 cells") as caught:
        result = sw.tl.singular_vectors(padded, **options)
    used, distances = result.obs["wsv_used"].to_numpy(), sw.get.cell_distances(result).to_numpy()
    assert len(caught) == 1
    assert list(np.flatnonzero(~used)) == [0, 8]
    assert list(np.flatnonzero(~result.var["wsv_used"])) == [3]
    assert np.isnan(distances[~used]).all()
    for graph in (result.obsp["wsv_distances"], result.obsp["wsv_connectivities"]):
        assert graph[~used].nnz == graph[:, ~used].nnz == 0
    np.testing.assert_allclose(distances[np.ix_(used, used)], sw.get.cell_distances(expected), atol=1e-4)
    np.testing.assert_allclose(sw.get.gene_distances(result), expected.varp["wsv"], atol=1e-4)


def test_cells_that_are_empty_only_after_masking(counts):
    x = counts.X.toarray()
    x[5, :30] = 0
    counts.X = x
    with pytest.warns(sw.DataWarning, match="1 cells"):
        sw.tl.singular_vectors(counts, mask_var=np.arange(60) < 30)
    assert list(np.flatnonzero(~counts.obs["wsv_used"])) == [5]


@pytest.mark.filterwarnings("ignore:.*names are not unique")
@pytest.mark.parametrize("method", ["bound", "sinkhorn", "exact"])
@pytest.mark.parametrize("transform", ["auto", None])
def test_duplicates_are_at_distance_zero(tiny, method, transform):
    adata = tiny[[*range(16), 2], [*range(12), 4]].copy()
    sw.tl.singular_vectors(adata, method=method, transform=transform)
    assert adata.obsp["wsv"][2, 16] == adata.varp["wsv"][4, 12] == 0
    assert np.count_nonzero(squareform_of(adata.obsp["wsv"]) == 0) == 1
    assert np.isfinite(pd.DataFrame(adata.uns["wsv"]["history"])).all(axis=None)
    assert sw.get.gene_distances(adata, ["gene4", "gene0"]).shape == (3, 3)
    assert len(sw.tl.explain_distance(adata, source="T/0", target="T/1", groupby="type"))


def squareform_of(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


@pytest.mark.parametrize(
    ("x", "match"),
    [
        ([[1, np.nan], [2, 3]], "1 cells have NaN or infinite"),
        ([[1, np.inf], [2, -np.inf]], "2 cells have NaN or infinite"),
        ([[1, 2, 3]], "two cells"),
        ([[1], [2], [3]], "two genes"),
        ([[0, 0], [0, 0]], "two cells"),
        ([[1, 0], [2, 0]], "two genes"),
        ([[1, 2, 4]] * 5, "same profile"),
        ([[1, 2, 4], [3, 6, 12], [7, 14, 28]], "same profile"),
        (np.zeros((0, 3)), "0 cells"),
    ],
)
@pytest.mark.parametrize("transform", ["auto", None])
def test_degenerate_data_is_refused(x, match, transform):
    assert_refused(ad.AnnData(np.array(x, dtype=float)), match, transform=transform)


def test_scanpys_scaled_example_points_to_raw():
    assert_refused(sc.datasets.pbmc68k_reduced(), r"looks scaled.*adata\.raw\.to_adata\(\)")


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"method": "emd"}, "'sinkhorn'"),
        ({"regularizer": "L1"}, "'l1'"),
        ({"scale": "sum"}, "'mean'"),
        ({"transform": "sqrt"}, "'log1p'"),
        ({"epsilon": 0}, "method='exact'"),
        ({"tau": -1}, "tau"),
        ({"tau": [1, 2, 3]}, "tau"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_neighbors": 1}, "at least 2"),
        ({"n_neighbors": 5.0}, "integer"),
        ({"random_state": np.random.default_rng(0)}, "integer"),
        ({"n_jobs": 0}, "all cores"),
        ({"layer": "count"}, "no layer 'count'"),
        ({"mask_var": "hvg"}, "'owner'"),
        ({"mask_var": ["gene1", "gene2"]}, "isin"),
        ({"keep_genes": ["Gene11"]}, "'gene11'"),
        ({"start": np.ones((3, 3))}, "shape"),
        ({"start": "prior"}, "no .varp key"),
        ({"start": np.zeros((60, 60))}, "no distances"),
        ({"key_added": "a/b"}, "key_added"),
    ],
)
def test_bad_options_are_refused(counts, options, match):
    assert_refused(counts, match, **options)


@pytest.mark.parametrize("name", ["mask", "keep"])
@pytest.mark.parametrize("flags", [np.arange(60), [True], np.ones((60, 1), dtype=bool)])
def test_the_array_function_takes_only_booleans_for_every_column(counts, name, flags):
    with pytest.raises(ValueError, match=f"{name} must hold True or False"):
        sw.metric.singular_vectors(counts.X, **{name: flags})


def test_requests_too_large_for_memory_are_refused():
    wide = ad.AnnData(sparse.csr_matrix(np.arange(2.0, 600_002).reshape(2, -1)))
    assert_refused(wide, "300,000 genes needs about.*mask_var", MemoryError, mask_var=None)
    assert_refused(wide.T, "300,000 cells needs about.*dense=False", MemoryError, dense=True)


@pytest.mark.parametrize("n_masked", [0, 1])
def test_the_estimate_of_memory_is_within_a_half(simulate, n_masked):
    def peak(n_genes):
        adata = simulate([40, 30], n_genes=n_genes + n_masked, n_markers=300, depth=5000)
        tracemalloc.start()
        sw.tl.singular_vectors(adata, mask_var=np.arange(adata.n_vars) < n_genes, n_jobs=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)  # to compile
    assert BYTES_PER_PAIR["bound"] * 4000**2 == pytest.approx(peak(4000), rel=0.5)


@pytest.mark.filterwarnings("ignore::sc_wasserstein.DataWarning", "ignore::sc_wasserstein.ConvergenceWarning")
@given(
    arrays(
        np.int64,
        st.tuples(st.integers(2, 9), st.integers(2, 7)),
        elements=st.integers(0, 4),
        fill=st.nothing(),
    ),
    st.sampled_from(["auto", "log1p", None]),
    st.booleans(),
)
@example(np.array([[0, 1], [1, 0], [1, 1]]), "auto", False)  # both genes are enriched in the same cell
def test_any_small_counts_give_distances(x, transform, dense):
    assume(np.linalg.matrix_rank(x) > 1)
    adata = sw.tl.singular_vectors(ad.AnnData(x), transform=transform, dense=dense, copy=True)
    np.testing.assert_array_equal(adata.obs["wsv_used"], x.any(axis=1))
    np.testing.assert_array_equal(adata.var["wsv_used"], x.any(axis=0))
    for table in (sw.get.cell_distances(adata[x.any(axis=1)]), sw.get.gene_distances(adata)):
        distances = table.to_numpy()
        np.testing.assert_array_equal(distances, distances.T)
        assert distances.min() == distances.trace() == 0
        assert squareform_of(distances).mean() == pytest.approx(1, rel=0.05)
    assert np.isfinite(adata.obsm["X_wsv"]).all()
    assert np.isfinite(adata.obsp["wsv_connectivities"].data).all()
