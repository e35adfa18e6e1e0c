import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import sc_wasserstein as sw


def simulate_types(sizes, n_genes=60, n_markers=8, depth=300, seed=0):
    """Counts of types that each raise their own block of markers. The profiles do not depend on `seed`."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    owner = np.arange(n_genes) // n_markers
    rates = np.random.default_rng(0).uniform(0.2, 2, n_genes) * np.where(owner == labels[:, None], 10, 1)
    rates *= depth * rng.uniform(0.6, 1.6, (len(labels), 1)) / rates.sum(axis=1, keepdims=True)
    obs = pd.DataFrame({"type": pd.Categorical([f"T/{label}" for label in labels])})
    var = pd.DataFrame({"owner": np.where(owner < len(sizes), owner, -1)})
    return AnnData(
        sparse.csr_matrix(rng.poisson(rates).astype(np.float32)),
        obs=obs.rename(index="cell{}".format),
        var=var.rename(index="gene{}".format),
    )


@pytest.fixture(scope="session")
def simulate():
    return simulate_types


@pytest.fixture
def counts():
    return simulate_types([40, 30, 20])


@pytest.fixture(scope="session")
def _fitted():
    return sw.tl.singular_vectors(simulate_types([40, 30, 20]), copy=True)


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


@pytest.fixture
def tiny():
    """Small enough for every method, and for POT pair by pair."""
    return simulate_types([6, 5, 5], n_genes=12, n_markers=3, depth=30)
