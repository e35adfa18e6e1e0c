"""New cells land where cells like them are."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import sc_wasserstein as sw


@pytest.fixture
def query(simulate):
    return simulate([10, 10, 10], depth=150, seed=1)


@pytest.mark.parametrize("options", [{}, {"transform": "log1p", "regularizer": "l1", "method": "sinkhorn"}])
@pytest.mark.parametrize("log", [False, True])
def test_the_references_own_cells_return_to_their_places(counts, options, log):
    reference = sw.tl.singular_vectors(counts, copy=True, **options)
    again = counts[::7, ::-1].copy()
    if log:
        sc.pp.normalize_total(again, target_sum=1e4)
        sc.pp.log1p(again)
    sw.tl.map_cells(again, reference=reference)
    np.testing.assert_allclose(again.obsm["X_wsv"], reference.obsm["X_wsv"][::7], atol=5e-3)
    assert again.obs["wsv_novelty"].max() < 1e-3


@pytest.mark.parametrize("none", [np.nan, "unknown"])
def test_labels_transfer_and_the_cells_own_are_kept(fitted, query, none):
    fitted.obs["type"] = fitted.obs["type"].astype(object).where(np.arange(90) % 3 > 0, none)
    before = query.obs["type"].copy()
    sw.tl.map_cells(query, reference=fitted, labels="type")
    assert query.obs["type"].equals(before)
    assert list(query.obs["wsv_type_nearest"]) == list(before)
    assert list(query.obs["wsv_type"]) == list(before)
    assert query.obs["wsv_type_confidence"].between(0.75, 1).all()


def test_missing_genes_are_reported(fitted, query):
    with pytest.warns(sw.DataWarning, match="20 of the reference's 60 genes"):
        mapped = sw.tl.map_cells(
            query[:, np.arange(60) % 3 > 0], reference=fitted, labels=["type"], copy=True
        )
    assert set(mapped.uns["wsv_mapping"]["missing_genes"]) == set(fitted.var_names[::3])
    assert mapped.obs["wsv_type_nearest"].equals(query.obs["type"])


def test_a_type_that_the_reference_lacks_is_novel(fitted, simulate):
    query = simulate([30, 30, 30, 30], seed=1)
    sw.tl.map_cells(query, reference=fitted, labels="type")
    assert list(query.obs["wsv_type"] == "unknown") == list(np.arange(120) >= 90)
    assert query.obs["wsv_type_nearest"].isin(fitted.obs["type"]).all()
    novelty = query.obs["wsv_novelty"]
    assert novelty[90:].min() > 1 > novelty[:90].max()


def test_empty_cells_get_no_label(fitted, query):
    query.X = query.X.toarray() * (np.arange(30) != 4)[:, None]
    with pytest.warns(sw.DataWarning, match="1 cells"):
        sw.tl.map_cells(query, reference=fitted, labels="type")
    assert (
        list(np.flatnonzero(query.obs["wsv_type"].isna()))
        == list(np.flatnonzero(~query.obs["wsv_used"]))
        == [4]
    )


def test_refusals_write_nothing(fitted, query):
    partial = ad.AnnData(fitted.X.copy(), var=fitted.var[[]])
    sc.pp.normalize_total(partial)
    partial = sc.pp.log1p(partial[:, :40], copy=True)
    sw.tl.singular_vectors(partial)
    for adata, options, match in (
        (query[:, :5], {"reference": fitted}, r"5 of the reference's 60 genes.*'gene5'.*'gene0'"),
        (query, {"reference": fitted, "labels": "tpye"}, "'type'"),
        (query, {"reference": query}, "no singular vectors"),
        (query, {"reference": partial}, "Transform them"),
        (fitted, {"reference": fitted}, "key_added"),
    ):
        before = repr(adata)
        with pytest.raises(ValueError, match=match):
            sw.tl.map_cells(adata, **options)
        assert repr(adata) == before


@pytest.mark.parametrize("transform", ["auto", "log1p"])
@pytest.mark.parametrize("log", [False, True])
def test_genes_that_the_reference_lacks_change_nothing(counts, transform, log):
    reference = sw.tl.singular_vectors(counts[:, :30], transform=transform, copy=True)
    if log:
        sc.pp.normalize_total(counts)
        sc.pp.log1p(counts)
    sw.tl.map_cells(counts, reference=reference)
    np.testing.assert_allclose(counts.obsm["X_wsv"], reference.obsm["X_wsv"], atol=5e-3)


def test_another_target_sum_is_undone_where_depth_is_unknown(counts):
    copies = [counts.copy(), counts]
    for adata, target_sum in zip(copies, (1e4, 300), strict=True):
        sc.pp.normalize_total(adata, target_sum=target_sum)
        sc.pp.log1p(adata)
    reference = sw.tl.singular_vectors(copies[0][:, :30], copy=True)
    with pytest.warns(sw.DataWarning, match="0.03 times"):
        sw.tl.map_cells(counts, reference=reference)
    np.testing.assert_allclose(counts.obsm["X_wsv"], reference.obsm["X_wsv"], atol=5e-3)


@pytest.mark.parametrize("earlier", ["now", "format 1", "joined"])
def test_mapping_again_removes_the_earlier_labels(fitted, query, earlier):
    sw.tl.map_cells(query, reference=fitted, labels="type")
    query.uns["wsv_type_colors"] = ["red"] * 3
    if earlier == "format 1":
        query = ad.read_h5ad(Path(__file__).parents[1] / "stored/format_1/mapped.h5ad")
        fitted = ad.read_h5ad(Path(__file__).parents[1] / "stored/format_1/distances.h5ad")
    elif earlier == "joined":
        query = ad.concat([query[:10], query[10:]])
    sw.tl.map_cells(query, reference=fitted)
    assert set(query.obs) == {"type", "wsv_used", "wsv_fit", "wsv_novelty"}
    assert set(query.uns) == {"wsv", "wsv_mapping"}
    assert query.uns["wsv_mapping"]["format_version"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_added": "pca"}, "X_pca"),
        ({"labels": "type", "key_added": "my"}, "my_type"),
        ({"key_added": "their"}, "their_mapping"),
        ({"labels": "novelty"}, "Rename"),
    ],
)
def test_no_other_slot_is_replaced(fitted, query, options, message):
    query.obsm["X_pca"], query.obs["my_type"], query.uns["their_mapping"] = np.ones((30, 2)), "mine", {}
    fitted.obs["novelty"] = "low"
    before = repr(query)
    with pytest.raises(ValueError, match=message):
        sw.tl.map_cells(query, reference=fitted, **options)
    assert repr(query) == before


@pytest.mark.parametrize("renamed", [["query"], ["reference"], ["query", "reference"]])
def test_genes_are_matched_by_symbol_and_units_can_be_stated(counts, query, renamed):
    expected = sw.tl.map_cells(query, reference=sw.tl.singular_vectors(counts, copy=True), copy=True)
    for name in renamed:
        adata = {"query": query, "reference": counts}[name]
        adata.var["symbol"] = adata.var_names
        adata.var_names = name + adata.var_names
    sw.tl.singular_vectors(counts)
    query = query[:, ::-1].copy()
    query.X = np.log2(1 + query.X.toarray() * np.random.default_rng(0).uniform(1, 2, (30, 1)))
    sw.tl.map_cells(query, reference=counts, gene_symbols="symbol", units="log2")
    np.testing.assert_allclose(query.obsm["X_wsv"], expected.obsm["X_wsv"], atol=5e-3)


@pytest.mark.parametrize("sizes", [[0, 0, 0, 40], [0, 0, 0, 30, 30]])
def test_a_query_of_nothing_but_new_types_is_unknown(fitted, simulate, sizes):
    mapped = sw.tl.map_cells(simulate(sizes, seed=1), reference=fitted, labels="type", copy=True)
    assert (mapped.obs["wsv_type"] == "unknown").mean() > 0.9


@pytest.mark.parametrize("sizes", [[1], [4], [60], [5, 5, 5], [800, 800, 800]])
def test_known_cells_are_not_unknown_in_any_number(fitted, simulate, sizes):
    mapped = sw.tl.map_cells(simulate(sizes, seed=1), reference=fitted, labels="type", copy=True)
    assert (mapped.obs["wsv_type"].astype(str) == mapped.obs["type"]).mean() > 0.98


def test_a_type_that_was_dropped_after_the_fit_is_unknown(fitted, simulate):
    query = simulate([30, 30, 30], seed=1)
    sw.tl.map_cells(query, reference=fitted[:70], labels="type")
    assert list(query.obs["wsv_type"] == "unknown") == list(np.arange(90) >= 60)


def test_zeros_that_pad_a_panel_count_as_missing(fitted, query):
    is_kept = np.arange(60) % 3 == 0
    padded = query.copy()
    padded.X = query.X.toarray() * is_kept
    with pytest.warns(sw.DataWarning, match="40 of the reference's 60 genes"):
        both = [
            sw.tl.map_cells(q, reference=fitted, labels="type", copy=True)
            for q in (padded, query[:, is_kept])
        ]
    np.testing.assert_allclose(*(mapped.obsm["X_wsv"] for mapped in both), atol=1e-4)
    assert list(both[0].obs["wsv_type"]) == list(query.obs["type"])


@pytest.mark.parametrize(
    ("known", "new"),
    [("Cd{}", "CD{}"), ("ENSG0{}", "ENSG0{}.5"), ("GRCh38_A{}", "A{}"), ("A{}", "mm10___a{}")],
)
def test_other_spellings_of_the_genes_are_found(counts, query, known, new):
    expected = sw.tl.map_cells(query, reference=sw.tl.singular_vectors(counts, copy=True), copy=True)
    counts.var_names, query.var_names = ([form.format(n) for n in range(60)] for form in (known, new))
    sw.tl.map_cells(query, reference=sw.tl.singular_vectors(counts, copy=True))
    np.testing.assert_allclose(query.obsm["X_wsv"], expected.obsm["X_wsv"], atol=1e-4)


def test_numbers_that_name_other_genes_are_refused(counts, query):
    reference = sw.tl.singular_vectors(ad.AnnData(counts.X), copy=True)
    sw.tl.map_cells(ad.AnnData(query.X), reference=reference)
    with pytest.raises(ValueError, match=r"named by numbers.*gene_symbols"):
        sw.tl.map_cells(ad.AnnData(query.X[:, ::-1]), reference=reference)


@pytest.fixture
def atlas(fitted):
    sw.tl.gene_modules(fitted)
    fitted.obsm["X_umap"] = np.c_[10 * fitted.obs["type"].cat.codes, np.linspace(0, 1, 90)]
    return fitted


@pytest.mark.parametrize("batch_key", [None, "half"])
def test_a_mapped_query_is_an_ordinary_result(atlas, query, batch_key, tmp_path):
    query.obs["half"] = np.arange(30) % 2
    sw.tl.map_cells(
        query[:, ::-1], reference=atlas, labels="type", batch_key=batch_key, copy=True
    ).write_h5ad(tmp_path / "q.h5ad")
    mapped = ad.read_h5ad(tmp_path / "q.h5ad")
    np.testing.assert_allclose(mapped.obsm["X_umap"][:, 0], 10 * query.obs["type"].cat.codes, atol=0.1)
    genes = atlas.var_names[:5]
    np.testing.assert_array_equal(*(sw.get.gene_distances(adata, genes) for adata in (mapped, atlas)))
    between_types = [sw.tl.group_distances(adata, groupby="type") for adata in (mapped, atlas)]
    np.testing.assert_allclose(*between_types, rtol=0.3)
    sw.tl.neighbors(mapped, n_neighbors=5)
    sw.pl.explanation(sw.tl.explain_distance(mapped, groupby="type", source="T/0", target="T/1"), show=False)
    for plot in (sw.pl.cell_distances, sw.pl.module_scores, *[sw.pl.batch_mixing] * (batch_key is not None)):
        plot(mapped, "wsv_type", show=False)
    sw.tl.gene_modules(mapped)
    sw.tl.map_cells(query, reference=mapped, labels="type")


def test_module_scores_are_on_the_references_scale(atlas, counts):
    mapped = sw.tl.map_cells(counts[:20], reference=atlas, copy=True)
    np.testing.assert_allclose(
        mapped.obsm["wsv_module_scores"], atlas.obsm["wsv_module_scores"][:20], atol=1e-4
    )
    assert mapped.var["wsv_module"].equals(atlas.var["wsv_module"])


def test_only_a_umap_that_a_mapping_wrote_is_replaced(atlas, query):
    own = query.copy()
    own.obsm["X_umap"] = np.zeros((30, 2))
    for adata in (own, query):
        sw.tl.map_cells(adata, reference=atlas)
    atlas.obsm["X_umap"] += 100
    for adata in (own, query):
        sw.tl.map_cells(adata, reference=atlas)
    assert not own.obsm["X_umap"].any()
    assert query.obsm["X_umap"].min() >= 100


@pytest.mark.parametrize("has_umap", [True, False])
def test_a_umap_that_was_made_after_a_mapping_is_kept(atlas, query, has_umap):
    sw.tl.map_cells(query, reference=atlas)
    own = query.obsm["X_umap"] = np.random.default_rng(0).normal(size=(30, 2))
    if not has_umap:
        del atlas.obsm["X_umap"]
    sw.tl.map_cells(query, reference=atlas)
    np.testing.assert_array_equal(query.obsm["X_umap"], own)


def test_a_type_that_the_reference_leaves_blank_is_unknown(fitted, query):
    blank = fitted.obs["type"].iloc[0]
    fitted.obs["type"] = fitted.obs["type"].where(fitted.obs["type"] != blank)
    sw.tl.map_cells(query, reference=fitted, labels="type")
    assert list(query.obs["wsv_type"] == "unknown") == list(query.obs["type"] == blank)


@pytest.mark.parametrize(("labels", "fault"), [(np.linspace(0, 1, 90), "measurement"), (np.nan, "No cell")])
def test_a_column_without_labels_is_refused(fitted, query, labels, fault):
    fitted.obs["type"] = labels
    with pytest.raises(ValueError, match=fault):
        sw.tl.map_cells(query, reference=fitted, labels="type")
