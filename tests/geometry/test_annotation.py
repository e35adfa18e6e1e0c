"""What else an object holds, and what was done to it since, leaves the distances alone or is named."""

import inspect
from dataclasses import fields

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import sc_wasserstein as sw
from sc_wasserstein._read.annotation import require
from sc_wasserstein.metric import _singular_vectors, problem
from sc_wasserstein.metric.profiles import components
from sc_wasserstein.metric.settings import Settings


def assert_same_cells(result, expected, atol=2e-3):
    found = sw.get.cell_distances(result, expected.obs_names)
    np.testing.assert_allclose(found, sw.get.cell_distances(expected), atol=atol)


def kept_neighbours(first, second):
    a, b = (adata.obsp["wsv_distances"][:300, :300] > 0 for adata in (first, second))
    return a.multiply(b).sum() / a.sum()


def test_the_defaults_are_those_of_the_settings():
    parameters = inspect.signature(sw.tl.singular_vectors).parameters
    for field in fields(Settings):
        default = parameters[{"seed": "random_state"}.get(field.name, field.name)].default
        assert default == (None if field.default == () else field.default)


def test_other_units_give_the_same_distances_and_are_stored(counts, fitted):
    counts.X = counts.X.log1p() / np.log(2)
    sw.tl.singular_vectors(counts)
    assert_same_cells(counts, fitted)
    assert (counts.uns["wsv"]["units"]["kind"], counts.uns["wsv"]["units"]["base"]) == ("logarithms", 2)


@pytest.mark.parametrize("dtype", [bool, int, float, "boolean", "category"])
def test_marked_genes_get_distances_and_change_nothing(simulate, monkeypatch, dtype):
    for module in (problem, components):
        monkeypatch.setattr(module, "N_DISPERSED", 40)
        monkeypatch.setattr(module, "N_EXPLAINED", 20)
    adata = simulate([40, 30], n_genes=120)
    expected = sw.tl.singular_vectors(adata, copy=True)
    adata.var["highly_variable"] = pd.Series(np.arange(120) >= 90, adata.var_names).astype(dtype)
    sw.tl.singular_vectors(adata)
    np.testing.assert_array_equal(adata.obsp["wsv"], expected.obsp["wsv"])
    np.testing.assert_array_equal(adata.var["wsv_used"], expected.var["wsv_used"] | (np.arange(120) >= 90))


@pytest.mark.parametrize("column", ["feature_types", "feature_type"])
@pytest.mark.parametrize(("gene", "other"), [("Gene Expression", "Antibody Capture"), ("GEX", "ATAC")])
def test_features_that_are_not_genes_take_no_part_unless_asked_for(counts, fitted, column, gene, other):
    abundant = np.random.default_rng(0).geometric(0.002, (90, 3))
    adata = ad.AnnData(np.hstack([abundant, counts.X.toarray()]), obs=counts.obs)
    adata.var[column] = [other] * 3 + [gene] * 60
    for options in ({}, {"mask_var": None}):
        result = sw.tl.singular_vectors(adata, copy=True, **options)
        assert_same_cells(result, fitted)
        assert not result.var["wsv_used"][:3].any()
    assert sw.tl.singular_vectors(adata, keep_genes="0", copy=True).var["wsv_used"]["0"]


def test_biotypes_are_not_kinds_of_feature(counts):
    counts.var["feature_type"] = ["protein_coding", "lncRNA"] * 30
    assert sw.tl.singular_vectors(counts, copy=True).var["wsv_used"].all()


def test_genes_can_be_kept_by_symbols_that_repeat(counts):
    counts.var["symbol"] = [None] + [f"S{number // 2}" for number in range(1, 60)]
    options = {"mask_var": np.arange(60) < 30, "keep_genes": ["S20", "gene0"], "gene_symbols": "symbol"}
    sw.tl.singular_vectors(counts, **options)
    assert list(np.flatnonzero(counts.var["wsv_used"])) == [*range(30), 40, 41]


def test_droplets_leave_the_real_cells_result_alone(simulate, monkeypatch):
    monkeypatch.setattr(_singular_vectors, "DENSE_LIMIT", 100)
    cells = simulate([40, 30], n_genes=300, depth=1500)
    droplets = ad.AnnData(sparse.random(500, 300, 0.015, "csr", np.float32, rng=0).ceil(), var=cells.var)
    joined = ad.concat([droplets, cells])
    with pytest.warns(sw.DataWarning, match="500 cells.*droplets"):
        sw.tl.singular_vectors(joined)
    assert_same_cells(joined, sw.tl.singular_vectors(cells, copy=True))


@pytest.mark.filterwarnings("ignore:.*([Zz]arr|shard)", "ignore::anndata.ExperimentalFeatureWarning")
@pytest.mark.parametrize("copy", [False, True])
def test_lazy_objects_are_fitted_and_read(counts, fitted, tmp_path, copy):
    counts.var["highly_variable"], counts.var["feature_types"] = True, "Gene Expression"
    for name, adata in {"counts": counts, "fitted": fitted}.items():
        adata.write_zarr(tmp_path / name)
    lazy = ad.experimental.read_lazy(tmp_path / "counts")
    result = sw.tl.singular_vectors(lazy, copy=copy)
    for adata in (result if copy else lazy, ad.experimental.read_lazy(tmp_path / "fitted")):
        assert_same_cells(adata, fitted)
        near = sw.get.nearest_genes(adata, "gene0")["distance"]
        np.testing.assert_allclose(near, sw.get.nearest_genes(fitted, "gene0")["distance"])
        sw.tl.gene_modules(adata)
        sw.tl.neighbors(adata, n_neighbors=5)
        assert sw.tl.group_distances(adata, groupby="type").shape == (3, 3)
        assert len(sw.tl.explain_distance(adata, source="T/0", target="T/1", groupby="type"))
        assert len(sw.get.gene_modules(adata))


@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("uns_merge", [None, "first"])
def test_separate_fits_that_were_joined_are_refused(counts, axis, pairwise, uns_merge):
    parts = (counts[::2], counts[1::2]) if axis == "obs" else (counts[:, ::2], counts[:, 1::2])
    fits = [sw.tl.singular_vectors(part, copy=True) for part in parts]
    joined = ad.concat(fits, axis=axis, merge="first", uns_merge=uns_merge, pairwise=pairwise)
    for read in (sw.get.cell_distances, sw.get.gene_distances, sw.tl.gene_modules, sw.tl.neighbors):
        with pytest.raises(ValueError, match="concatenation"):
            read(joined)
    sw.tl.singular_vectors(joined)
    assert sw.get.cell_distances(joined).shape == (90, 90)


def test_parts_of_one_fit_can_be_joined_again_along_the_cells(fitted):
    options = {"merge": "first", "uns_merge": "first", "pairwise": True}
    assert_same_cells(ad.concat([fitted[:40], fitted[40:]], **options), fitted, atol=0.03)
    with pytest.raises(ValueError, match="concatenation"):
        sw.get.gene_distances(ad.concat([fitted[:, :55], fitted[:, 55:]], axis="var", **options))


@pytest.mark.parametrize("read", [sw.get.gene_distances, sw.tl.gene_modules, sw.pl.gene_map])
def test_a_subset_without_any_used_gene_is_named(counts, read):
    sw.tl.singular_vectors(counts, mask_var=np.arange(60) < 30)
    with pytest.raises(ValueError, match="None of the genes"):
        read(counts[:, 30:].copy())


@pytest.mark.parametrize("dense", [True, False])
def test_neighbors_rebuilds_the_graph_of_a_subset(counts, dense):
    subset = sw.tl.singular_vectors(counts, dense=dense, copy=True)[::3].copy()
    sw.tl.neighbors(subset, n_neighbors=6)
    expected = np.sort(sw.get.cell_distances(subset), axis=1)[:, 1:6]
    np.testing.assert_allclose(subset.obsp["wsv_distances"].data, expected.ravel(), rtol=0.01)
    assert subset.uns["wsv"]["params"]["n_neighbors"] == 6
    assert (subset.obsp["wsv_connectivities"].sum(axis=1) > 0).all()


@pytest.mark.parametrize("key", ["pca", "umap", "log1p", "distances"])
def test_another_tools_slot_is_never_replaced(counts, key):
    sc.pp.log1p(counts)
    sc.pp.pca(counts, 2)
    counts.obsm["X_umap"], counts.obsp["distances"] = counts.obsm["X_pca"], np.eye(90)
    before = repr(counts)
    with pytest.raises(ValueError, match="another tool"):
        sw.tl.singular_vectors(counts, key_added=key)
    assert repr(counts) == before


def test_a_fresh_seed_is_stored_and_changes_nothing_in_a_small_object(counts, fitted):
    sw.tl.singular_vectors(counts, random_state=None)
    assert isinstance(counts.uns["wsv"]["settings"]["random_state"], int)
    np.testing.assert_array_equal(counts.obsp["wsv"], fitted.obsp["wsv"])


@pytest.mark.parametrize(
    ("module", "limit"),
    [(problem, "N_LANDMARKS"), (problem, "SAMPLE_SIZE"), (_singular_vectors, "DENSE_LIMIT")],
)
def test_one_more_cell_across_a_threshold_keeps_the_neighbours(simulate, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 300)
    adata = simulate([150, 100, 51])
    fits = (sw.tl.singular_vectors(adata[:size], copy=True) for size in (300, 301))
    assert kept_neighbours(*fits) > 0.9


@pytest.mark.parametrize(("n_genes", "depth"), [(100, 300), (2600, 600), (300, 20_000)])
def test_noise_is_named_and_still_stored(n_genes, depth):
    rng = np.random.default_rng(0)
    rates = np.outer(rng.lognormal(0, 0.6, 200), rng.dirichlet(np.full(n_genes, 0.3)))
    adata = ad.AnnData(rng.poisson(depth * rates))
    with pytest.warns(sw.DataWarning, match="no structure"):
        sw.tl.singular_vectors(adata)
    assert adata.obsp["wsv"].shape == (200, 200)


def test_size_factors_that_counted_antibodies_are_undone(counts, fitted):
    abundant = np.random.default_rng(0).poisson(np.linspace(5, 200, 90)[:, None], (90, 3))
    adata = ad.AnnData(np.hstack([abundant, counts.X.toarray()]), obs=counts.obs)
    adata.var["feature_types"] = ["Antibody Capture"] * 3 + ["Gene Expression"] * 60
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    assert_same_cells(sw.tl.singular_vectors(adata, copy=True), fitted)


def changes(adata):
    table = sw.tl.explain_distance(adata, source="T/0", target="T/1", groupby="type")
    return table.groupby("source")["source_change"].first()[["gene0", "gene1"]]


def test_later_tools_keep_stated_units_until_the_values_change(counts, fitted):
    counts.X = counts.X.toarray() / 10 * np.random.default_rng(0).uniform(0.5, 1.5, counts.shape)
    sw.tl.singular_vectors(counts, units="counts")
    sw.tl.gene_modules(counts)
    assert counts.uns["wsv_modules"]["units"] == counts.uns["wsv"]["units"]
    expected = changes(fitted)
    sc.pp.normalize_total(fitted)
    sc.pp.log1p(fitted)
    np.testing.assert_allclose(changes(fitted), expected, atol=1e-4)


def test_counts_keep_their_depth_when_genes_are_dropped(fitted):
    subset = fitted[:, :12].copy()
    np.testing.assert_allclose(changes(subset), changes(fitted), atol=1e-5)
    for adata in (fitted, subset):
        sw.tl.gene_modules(adata)
    scores = (adata.obsm["wsv_module_scores"][adata.var["wsv_module"]["gene0"]] for adata in (fitted, subset))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_renamed_genes_are_named_as_the_cause(fitted):
    fitted.var_names = fitted.var_names.str.upper()
    with pytest.warns(sw.DataWarning, match="renamed"):
        changes(fitted)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("ms4a1", "Closest of 42: 'MS4A1'"),
        ("age", "Closest of 42: 'source_age'"),
        ("?", "first of 42: 'MS4A1'"),
    ],
)
def test_an_unknown_name_gets_a_useful_hint(name, hint):
    with pytest.raises(ValueError, match=hint):
        require(name, ["MS4A1", "source_age", *(f"x{number}" for number in range(40))], "gene")
