"""The parts that keep time and memory linear agree with the ones that do not."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy.spatial.distance import cdist

import sc_wasserstein as sw
from sc_wasserstein.metric import problem
from sc_wasserstein.metric.placing import search
from sc_wasserstein.metric.placing.neighbours import Neighbours


def test_neighbours_without_all_pairs_are_the_nearest(simulate, monkeypatch):
    monkeypatch.setattr(problem, "N_LANDMARKS", 200)
    monkeypatch.setattr(problem, "SAMPLE_SIZE", 400)
    adata = simulate([300, 200, 100])
    sw.tl.singular_vectors(adata, dense=False)
    distances, graph = sw.get.cell_distances(adata).to_numpy(), adata.obsp["wsv_distances"]
    found = graph.indices.reshape(600, 14)
    true = np.take_along_axis(distances, found, axis=1)
    np.testing.assert_allclose(graph.data, true.ravel(), rtol=5e-3)
    assert (true <= np.sort(distances, axis=1)[:, [14]]).mean() > 0.97


def test_many_cells_get_no_dense_matrix(simulate, monkeypatch):
    monkeypatch.setattr(problem, "N_LANDMARKS", 100)
    adata = simulate([3000, 1991, 10], n_genes=40)
    sw.tl.singular_vectors(adata, n_neighbors=6)
    assert "wsv" not in adata.obsp
    assert (adata.obsp["wsv_distances"][-10:].indices >= 4991).all()


@pytest.mark.parametrize(("budget", "recall"), [(10_000, 1), (1500, 0.9)])
def test_search_finds_the_nearest_points(monkeypatch, budget, recall):
    monkeypatch.setattr(search, "BUDGET", budget)
    monkeypatch.setattr(search, "POINTS_PER_LIST", 100)
    points = np.random.default_rng(0).normal(size=(6200, 8)).astype(np.float32)
    found = search.search(points[200:], points[:200], 10, sw.Workers())
    expected = cdist(points[:200], points[200:]).argsort(axis=1)[:, :10]
    assert np.mean([np.isin(*pair) for pair in zip(found, expected, strict=True)]) >= recall


def test_search_among_copies_gives_distinct_points():
    points = np.repeat(np.eye(3, dtype=np.float32), 500, axis=0)
    found = search.search(points, points, 20, sw.Workers())
    assert (found // 500 == np.arange(1500)[:, None] // 500).all()
    assert (np.diff(np.sort(found)) > 0).all()


@pytest.mark.filterwarnings("ignore::ImportWarning", "ignore::DeprecationWarning")
def test_connectivities_are_scanpys():
    points = np.random.default_rng(0).normal(size=(80, 4))
    adata = ad.AnnData(points)
    sc.pp.neighbors(adata, n_neighbors=10)
    ours = Neighbours.from_matrix(cdist(points, points), 10, sw.Workers()).connectivities()
    np.testing.assert_allclose(ours.toarray(), adata.obsp["connectivities"].toarray(), atol=1e-3)
