"""Proteins work as their users hold them, and markers that are only background do no harm."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData, concat, read_h5ad
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import sc_wasserstein as sw

#: Four types, of which the first two differ in one marker alone. Twenty more markers are background.
LEVELS = np.pad([[3, 0, 0, 0], [3, 3, 0, 0], [0, 0, 3, 0], [0, 0, 3, 2]], [(0, 0), (0, 20)])


def cytometry(seed=0, n_cells=240):
    """After arcsinh. A third of the values are negative, and the last marker is so on average."""
    types = np.arange(n_cells) % 4
    x = LEVELS[types] + np.random.default_rng(seed).normal(0.15, 0.3, (n_cells, 24))
    x[:, -1] -= 0.4
    obs = pd.DataFrame({"type": pd.Categorical(types.astype(str))}).rename(index=str)
    return AnnData(x, obs=obs, var=pd.DataFrame(index=[f"CD{n}" for n in range(24)]))


def antibodies(seed=0):
    adata = cytometry(seed)
    adata.X = np.random.default_rng(seed).poisson(8 * np.exp(adata.X)).astype(float)
    adata.var["feature_types"] = "Antibody Capture"
    return adata


def changed(function):
    def make(seed=0):
        adata = cytometry(seed)
        adata.X = function(adata.X)
        return adata

    return make


FORMS = {
    "arcsinh": (cytometry, "measurements"),
    "clipped": (changed(lambda x: x.clip(0)), "measurements"),
    "mass": (changed(lambda x: 5 * np.sinh(x.clip(0))), "intensities"),
    "flow": (changed(lambda x: 500 * np.sinh(x)), "intensities"),
    "antibodies": (antibodies, "intensities"),
}


def share_alike(distances, adata):
    """Of each cell's nearest quarter of the cells, which at best is its own type."""
    types = adata.obs["type"].to_numpy()
    return np.mean(types[np.argsort(distances, axis=1)[:, : adata.n_obs // 4]] == types[:, None])


@pytest.mark.parametrize("form", FORMS)
def test_a_panel_is_separated_and_mapped_as_it_is(form, tmp_path):
    make, kind = FORMS[form]
    adata, query = make(), make(seed=1)
    sw.tl.singular_vectors(adata)
    assert adata.uns["wsv"]["units"]["kind"] == kind
    assert adata.var["wsv_used"].all()
    standardised = sc.pp.scale(cytometry().X)
    assert share_alike(cdist(standardised, standardised), adata) < 0.7
    assert share_alike(adata.obsp["wsv"], adata) > 0.9

    adata.write_h5ad(tmp_path / "panel.h5ad")
    stored = read_h5ad(tmp_path / "panel.h5ad")
    del stored.obsp["wsv"]
    np.testing.assert_allclose(sw.get.cell_distances(stored), adata.obsp["wsv"], rtol=0.02)
    del query.var  # the reference says how its proteins are read
    sw.tl.map_cells(query, reference=stored, labels="type")
    assert (query.obs["wsv_type"].astype(str) == query.obs["type"].astype(str)).mean() > 0.95
    moves = sw.tl.explain_distance(adata, source="0", target="1", groupby="type")
    assert moves["target"][0] == "CD1"


def test_where_zero_lies_changes_nothing():
    low, high = cytometry(), changed(lambda x: x + 2)()
    for adata in (low, high):
        sw.tl.singular_vectors(adata)
    assert spearmanr(low.obsp["wsv"].ravel(), high.obsp["wsv"].ravel())[0] > 0.99


def test_antibodies_among_genes_are_a_panel_of_their_own(simulate):
    proteins, genes = antibodies(), simulate([240], n_genes=600)
    genes.var["feature_types"], genes.obs_names = "Gene Expression", proteins.obs_names
    joined = concat([genes, proteins], axis=1)
    sw.tl.singular_vectors(joined, mask_var=joined.var["feature_types"] == "Antibody Capture")
    sw.tl.singular_vectors(proteins)
    np.testing.assert_allclose(joined.obsp["wsv"], proteins.obsp["wsv"], atol=5e-3)


def test_batches_of_a_panel_are_merged():
    shifted = changed(lambda x: x + np.linspace(0, 1, 24))(seed=1)
    adata = concat([cytometry(), shifted], label="batch", index_unique="-")
    sw.tl.singular_vectors(adata, batch_key="batch")
    batches = adata.obs["batch"].to_numpy()
    assert share_alike(adata.obsp["wsv"], adata) > 0.95
    assert np.mean(batches[adata.obsp["wsv_distances"].indices] != batches.repeat(14)) > 0.35


@pytest.mark.parametrize("shape", [(100, 30), (3000, 9), (3000, 40)])
def test_independent_markers_of_any_spread_show_no_structure(shape):
    rng = np.random.default_rng(0)
    adata = AnnData(np.geomspace(0.1, 2, shape[1]) * rng.normal(1, 1, shape))
    with pytest.warns(sw.DataWarning, match="no structure"):
        sw.tl.singular_vectors(adata, dense=False)
    with pytest.warns(sw.DataWarning, match="no modules"):
        sw.tl.gene_modules(adata)


@pytest.mark.parametrize("n_genes", [20, 300, 600])
@pytest.mark.parametrize("cells", [slice(None), slice(40)], ids=["all", "one type"])
def test_scaled_genes_are_refused_however_few(simulate, n_genes, cells):
    adata = simulate([40, 30], n_genes=n_genes)
    adata.X = sc.pp.scale(np.log1p(adata.X.toarray()), max_value=10)
    with pytest.raises(ValueError, match="looks scaled"):
        sw.tl.singular_vectors(adata[cells].copy())


@pytest.mark.parametrize(("depth", "strays"), [(300, [-1, -1]), (20, [-0.1, -0.2])])
def test_stray_negatives_among_counts_are_no_background(simulate, depth, strays):
    x = simulate([40, 30], depth=depth).X.toarray()
    x[0, :2] = strays
    with pytest.raises(ValueError, match="1 cells have negative values"):
        sw.tl.singular_vectors(AnnData(x))


def test_centred_proteins_need_the_users_word():
    adata = changed(lambda x: x - x.mean(axis=1, keepdims=True))()
    with pytest.raises(ValueError, match="units='measurements'"):
        sw.tl.singular_vectors(adata)
    sw.tl.singular_vectors(adata, units="measurements")
    assert share_alike(adata.obsp["wsv"], adata) > 0.95


def test_negative_values_are_no_masses():
    with pytest.raises(ValueError, match="Leave transform out"):
        sw.tl.singular_vectors(cytometry(), transform=None)


@pytest.mark.parametrize(
    ("reference", "query"), [("arcsinh", "flow"), ("flow", "arcsinh"), ("flow", "clipped")]
)
def test_a_query_on_another_scale_is_refused(reference, query):
    fitted = sw.tl.singular_vectors(FORMS[reference][0](), copy=True)
    with pytest.raises(ValueError, match="the reference"):
        sw.tl.map_cells(FORMS[query][0](seed=1), reference=fitted)
