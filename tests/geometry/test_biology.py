"""The defaults find the structure that was planted."""

import numpy as np
import pytest
import scanpy as sc
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

import sc_wasserstein as sw
from sc_wasserstein.metric import problem
from sc_wasserstein.metric.profiles import components, genes


def purity(adata, labels):
    """For each cell, the share of its neighbours with its label."""
    labels = np.asarray(labels)
    return (labels[adata.obsp["wsv_distances"].indices.reshape(len(labels), -1)] == labels[:, None]).mean(
        axis=1
    )


@pytest.fixture
def _small_limits(monkeypatch):
    """Make a small object need gene selection and landmarks."""
    for module in (problem, components):
        monkeypatch.setattr(module, "N_DISPERSED", 100)
        monkeypatch.setattr(module, "N_EXPLAINED", 80)
    monkeypatch.setattr(problem, "N_LANDMARKS", 100)
    monkeypatch.setattr(problem, "N_BINS", 60)


def test_types_and_their_markers_lie_together(fitted):
    assert fitted.uns["wsv"]["converged"]
    assert min(fitted.uns["wsv"]["transport_share"].values()) >= 0.5
    assert purity(fitted, fitted.obs["type"]).min() == 1
    near = sw.get.nearest_genes(fitted, ["gene0", "gene8", "gene16"], n=7)
    owner = fitted.var["owner"]
    np.testing.assert_array_equal(owner[near["neighbor"]], owner[near["gene"]])


def test_coordinates_follow_the_distances(fitted):
    assert spearmanr(pdist(fitted.obsm["X_wsv"]), squareform(fitted.obsp["wsv"]))[0] > 0.99


@pytest.mark.usefixtures("_small_limits")
@pytest.mark.parametrize(("transform", "dense"), [("auto", True), ("auto", False), ("log1p", False)])
def test_a_rare_type_stays_distinct_with_its_markers(simulate, transform, dense):
    adata = simulate([800, 500, 185, 15], n_genes=400, n_markers=15, depth=600)
    sw.tl.singular_vectors(adata, transform=transform, dense=dense, n_neighbors=10)
    assert adata.var["wsv_used"].sum() <= 180
    assert adata.var["wsv_used"][adata.var["owner"] >= 0].all()
    assert purity(adata, adata.obs["type"])[-15:].mean() > 0.95


@pytest.mark.usefixtures("_small_limits")
def test_a_gene_that_was_left_out_can_be_kept(simulate):
    adata = simulate([60, 40], n_genes=400)
    sw.tl.singular_vectors(adata)
    gene = adata.var_names[~adata.var["wsv_used"]][0]
    with pytest.raises(ValueError, match=rf"keep_genes=\['{gene}'\]"):
        sw.get.nearest_genes(adata, gene)
    kept = sw.tl.singular_vectors(adata, keep_genes=[gene], copy=True)
    assert sw.get.nearest_genes(kept, gene)["distance"].min() > 0
    np.testing.assert_array_equal(kept.obsp["wsv"], adata.obsp["wsv"])


def test_depth_is_not_an_axis(simulate):
    adata, rng = simulate([150, 150, 100], n_genes=300, n_markers=20, depth=600), np.random.default_rng(1)
    thinned = rng.random(400) < 0.5
    adata.X = rng.binomial(adata.X.toarray().astype(int), np.where(thinned, 1 / 3, 1)[:, None])
    sw.tl.singular_vectors(adata)
    assert purity(adata, adata.obs["type"]).mean() > 0.99
    assert np.abs(np.corrcoef(thinned, adata.obsm["X_wsv"][:, :2].T)[0, 1:]).max() < 0.15
    assert purity(adata, thinned).mean() < 0.7


@pytest.mark.usefixtures("_small_limits")
def test_the_order_of_cells_and_genes_changes_nothing(simulate):
    adata, rng = simulate([150, 100, 50], n_genes=300, n_markers=15), np.random.default_rng(0)
    shuffled = sw.tl.singular_vectors(adata[rng.permutation(300), rng.permutation(300)], copy=True)
    sw.tl.singular_vectors(adata)
    for read in (sw.get.cell_distances, sw.get.gene_distances):
        expected = read(adata)
        np.testing.assert_allclose(read(shuffled, expected.index), expected, atol=2e-3)


def test_variable_genes_are_scanpys(simulate):
    adata = simulate([60, 40], n_genes=400)
    sc.pp.log1p(adata)
    expected = sc.pp.highly_variable_genes(adata, n_top_genes=50, inplace=False)["highly_variable"]
    values = sparse.csr_array(adata.X)
    found = genes.most_dispersed(values, np.arange(400), 50)
    np.testing.assert_array_equal(found, np.flatnonzero(expected))
