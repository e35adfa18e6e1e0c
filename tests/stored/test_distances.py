"""Distances that a release stored in formats 1 and 2 open whole."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest

import sc_wasserstein as sw

FOLDER = Path(__file__).parent


@pytest.fixture(params=sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/distances*.h5ad")))
def stored(request):
    return ad.read_h5ad(FOLDER / request.param)


def test_stored_distances_are_read_as_they_are(stored):
    np.testing.assert_array_equal(sw.get.cell_distances(stored), stored.obsp["wsv"])
    np.testing.assert_array_equal(sw.get.gene_distances(stored), stored.varp["wsv"])
    assert stored.uns["wsv"]["format_version"] < 3


def test_the_model_gives_the_stored_distances_again(stored):
    expected = stored.obsp.pop("wsv")
    np.testing.assert_allclose(sw.get.cell_distances(stored), expected, atol=0.03)


def test_the_model_puts_its_own_cells_where_they_were(stored):
    mapped = sw.tl.map_cells(ad.AnnData(stored.X, var=stored.var[[]]), reference=stored, copy=True)
    np.testing.assert_allclose(mapped.obsm["X_wsv"], stored.obsm["X_wsv"], atol=5e-3)


def test_every_tool_runs_and_the_result_can_be_saved_and_refitted(stored, tmp_path):
    first, second = stored.obs["type"].unique()[:2]
    assert len(sw.tl.explain_distance(stored, source=first, target=second, groupby="type"))
    assert sw.tl.group_distances(stored, groupby="type").loc[first, second] > 0
    sw.tl.neighbors(stored, n_neighbors=4)
    sw.pl.convergence(stored, show=False)
    with ad.settings.override(allow_write_nullable_strings=True):
        stored.write_h5ad(tmp_path / "again.h5ad")
    again = ad.read_h5ad(tmp_path / "again.h5ad")
    np.testing.assert_array_equal(sw.get.cell_distances(again), stored.obsp["wsv"])
    sw.tl.singular_vectors(again)
    assert again.uns["wsv"]["format_version"] == 3


def test_new_cells_get_their_labels(stored):
    rng, counts = np.random.default_rng(0), stored.to_df().to_numpy()
    if not np.array_equal(counts, counts.round()):
        pytest.skip("Only counts can be drawn again.")
    query = ad.AnnData(rng.poisson(counts).astype(np.float32), var=stored.var[[]])
    sw.tl.map_cells(query, reference=stored, labels="type")
    assert (query.obs["wsv_type"].astype(str).to_numpy() == stored.obs["type"].to_numpy()).mean() > 0.9


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_mapping_is_replaced_whole(version):
    query, reference = (
        ad.read_h5ad(FOLDER / f"format_{version}/{name}.h5ad") for name in ("mapped", "distances")
    )
    labels = query.obs["wsv_type"].astype(str)
    sw.tl.map_cells(query, reference=reference, labels="type")
    assert list(query.obs["wsv_type"]) == list(labels)
