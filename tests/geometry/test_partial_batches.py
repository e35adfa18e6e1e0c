"""A batch of few types, few genes or few molecules loses its batch effect and keeps its identity."""

import anndata as ad
import numpy as np
import pytest

import sc_wasserstein as sw

N_GENES, BLOCK = 400, 20
#: How much each type raises each block of genes. The first two types are related, and so are the next
#: two, of which one is rare. The last is rare too, and expresses little but its markers.
FOLDS = np.array(
    [
        [4, 4, 1, 1, 1, 1, 1, 1],
        [4, 4, 2, 1, 1, 1, 1, 1],
        [1, 1, 1, 5, 5, 5, 1, 1],
        [1, 1, 1, 4, 4, 4, 4, 1],
        [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 30],
    ]
)
SIZES = [140, 50, 90, 25, 6]


def sample(sizes, seed, capture=1.0):
    types = np.repeat(np.arange(len(sizes)), sizes)
    rates = np.tile(np.random.default_rng(0).lognormal(0, 0.5, N_GENES), (len(types), 1))
    rates[:, : FOLDS.shape[1] * BLOCK] *= np.repeat(FOLDS, BLOCK, axis=1)[types]
    counts = np.random.default_rng(seed).poisson(800 * capture * rates / rates.sum(axis=1, keepdims=True))
    return ad.AnnData(counts.astype(np.float32), obs={"type": types.astype(str)})


@pytest.fixture(scope="module")
def reference():
    return sw.tl.singular_vectors(sample(SIZES, seed=0), copy=True, n_jobs=1)


def accuracy(query, reference):
    mapped = sw.tl.map_cells(query, reference=reference, labels="type", copy=True, n_jobs=1).obs
    return (mapped["wsv_type_nearest"].astype(str) == mapped["type"]).mean()


@pytest.mark.parametrize("sizes", [[40], [0, 40], [0, 0, 40], [0, 0, 0, 40], [0, 20, 0, 20], [0, 2, 0, 2]])
def test_some_types_of_the_references_own_batch_stay_where_they_are(reference, sizes):
    query = sample(sizes, seed=1)
    whole = ad.concat([query, sample(SIZES, seed=2)], index_unique="-")
    alone, together = (
        sw.tl.map_cells(cells, reference=reference, copy=True).obsm["wsv_profiles"][: query.n_obs]
        for cells in (query, whole)
    )
    assert np.linalg.norm(alone - together) < 0.1 * np.linalg.norm(together)


@pytest.mark.parametrize("sizes", [[40], [20, 20]])
def test_a_response_in_another_types_markers_gives_no_wrong_label(reference, sizes):
    genes = np.arange(N_GENES)
    is_induced = np.isin(genes // BLOCK, [3, 4, 5]) & (genes % 4 == 0)
    query = sample(sizes, seed=1, capture=np.where(is_induced, 15, 1))
    labels = sw.tl.map_cells(query, reference=reference, labels="type", copy=True).obs["wsv_type"].astype(str)
    assert ((labels == query.obs["type"]) | (labels == "unknown")).mean() > 0.8


@pytest.mark.filterwarnings("ignore:.*zero throughout")
@pytest.mark.parametrize(("share_of_genes", "depth"), [(0.45, 1), (0.25, 1), (1, 0.1), (1, 0.05)])
def test_a_degraded_query_does_not_collapse_on_to_one_type(reference, share_of_genes, depth):
    is_kept = np.random.default_rng(0).random(N_GENES) < share_of_genes
    assert accuracy(sample(SIZES, seed=1, capture=depth * is_kept), reference) > 0.6


@pytest.mark.parametrize("share_of_genes", [0.5, 0.3])
def test_a_complete_batch_mixes_with_one_that_lacks_many_genes(share_of_genes):
    is_kept = np.random.default_rng(0).random(N_GENES) < share_of_genes
    halves = [sample([60, 0, 60], seed=0), sample([60, 0, 60], seed=1)[:, is_kept]]
    joined = ad.concat(halves, join="outer", fill_value=0, label="batch", index_unique="-")
    sw.tl.singular_vectors(joined, batch_key="batch", n_jobs=1)
    cells, neighbours = joined.obsp["wsv_distances"].nonzero()
    batches, types = (joined.obs[key].to_numpy() for key in ("batch", "type"))
    assert (batches[cells] != batches[neighbours]).mean() > 0.3
    assert (types[cells] == types[neighbours]).all()
