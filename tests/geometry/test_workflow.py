"""Results work with scanpy, and survive saving, subsetting and a second run."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import sc_wasserstein as sw


def answers(adata):
    ends = {"source": "T/0", "target": "T/1", "groupby": "type"}
    return [
        sw.get.cell_distances(adata),
        sw.get.gene_distances(adata),
        sw.get.nearest_genes(adata, "gene0"),
        sw.get.gene_modules(adata),
        sw.tl.explain_distance(adata, **ends),
        sw.tl.group_distances(adata, groupby="type"),
    ]


@pytest.mark.filterwarnings("ignore::ImportWarning", "ignore::DeprecationWarning")
def test_scanpys_tools_run_on_the_graph(simulate):
    adata = simulate([25] * 6, n_genes=80)  # over four components, where UMAP reads the coordinates
    sw.tl.singular_vectors(adata)
    sc.tl.umap(adata, neighbors_key="wsv", maxiter=30)
    sc.tl.leiden(adata, neighbors_key="wsv", flavor="igraph", resolution=0.3)
    assert "X_pca" not in adata.obsm
    assert np.isfinite(adata.obsm["X_umap"]).all()
    assert (pd.crosstab(adata.obs["leiden"], adata.obs["type"]).max() == 25).all()


def test_pseudotime_follows_a_trajectory():
    time = np.linspace(0, 1, 150)
    rates = 20 * np.exp(-(((time[:, None] - np.linspace(0, 1, 50)) / 0.15) ** 2))
    adata = sw.tl.singular_vectors(ad.AnnData(np.random.default_rng(0).poisson(rates)), copy=True)
    adata.uns["iroot"] = 0
    sc.tl.diffmap(adata, neighbors_key="wsv")
    sc.tl.dpt(adata, neighbors_key="wsv")
    assert np.corrcoef(adata.obs["dpt_pseudotime"].rank(), time)[0, 1] > 0.98
    adata.obs["stage"] = pd.Categorical(np.arange(150) // 50)
    sc.tl.paga(adata, groups="stage", neighbors_key="wsv")
    assert (adata.uns["paga"]["connectivities"].toarray() > 0).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.filterwarnings("ignore:.*([Zz]arr|shard)")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize("options", [{}, {"dense": False, "transform": None, "mask_var": np.arange(60) < 50}])
def test_results_survive_saving(counts, simulate, tmp_path, kind, options):
    sw.tl.singular_vectors(counts, **options)
    sw.tl.gene_modules(counts)
    getattr(counts, f"write_{kind}")(tmp_path / f"result.{kind}")
    loaded = getattr(ad, f"read_{kind}")(tmp_path / f"result.{kind}")
    assert loaded.uns["wsv"]["format_version"] == 3
    for found, expected in zip(answers(loaded), answers(counts), strict=True):
        pd.testing.assert_frame_equal(found, expected)
    mapped = [sw.tl.map_cells(simulate([3, 3, 3], seed=1), reference=r, copy=True) for r in (loaded, counts)]
    np.testing.assert_array_equal(*(adata.obsm["X_wsv"] for adata in mapped))


def test_subsets_keep_their_distances(fitted):
    cells, genes = fitted.obs_names[[70, 3, 41]], fitted.var_names[[20, 1, 9]]
    expected = sw.get.cell_distances(fitted, cells), sw.get.gene_distances(fitted, genes)
    del fitted.obsp["wsv"]
    fitted.X = -fitted.X  # later preprocessing must not matter
    subset = fitted[cells, genes]
    np.testing.assert_allclose(
        sw.get.cell_distances(subset), expected[0], rtol=fitted.uns["wsv"]["settings"]["tol"]
    )
    pd.testing.assert_frame_equal(sw.get.gene_distances(subset), expected[1])


def test_a_second_run_leaves_nothing_stale_and_spares_the_rest(fitted):
    sw.tl.gene_modules(fitted)
    sw.tl.singular_vectors(fitted, key_added="other", n_neighbors=500)
    other = fitted.obsp["other"].copy()
    sw.tl.singular_vectors(fitted, dense=False)
    assert "wsv" not in fitted.obsp
    assert "wsv_module" not in fitted.var
    assert "wsv_module_scores" not in fitted.obsm
    assert fitted.uns["other"]["params"]["n_neighbors"] == 90
    np.testing.assert_array_equal(sw.get.cell_distances(fitted, key="other"), other)


def test_missing_and_newer_results_are_named(counts, fitted):
    with pytest.raises(ValueError, match=r"Run sw\.tl\.singular_vectors\(adata\)"):
        sw.get.gene_distances(counts)
    with pytest.raises(ValueError, match=r"has lost \.varp"):
        sw.get.gene_distances(ad.concat([fitted[:40], fitted[40:]], uns_merge="first"))
    fitted.uns["wsv"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade"):
        sw.get.gene_distances(fitted)


@pytest.mark.parametrize("dense", [True, False])
def test_threads_and_clusters_give_the_same_result(simulate, client, dense):
    adata = simulate([400, 200, 50], n_genes=30)
    options = ({"n_jobs": 1}, {"n_jobs": 3}, {"client": client})
    first, *others = (sw.tl.singular_vectors(adata, dense=dense, copy=True, **where) for where in options)
    for other in others:
        np.testing.assert_array_equal(other.varp["wsv"], first.varp["wsv"])
        np.testing.assert_array_equal(other.obsm["X_wsv"], first.obsm["X_wsv"])
        assert (other.obsp["wsv_distances"] != first.obsp["wsv_distances"]).nnz == 0
