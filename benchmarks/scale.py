"""Time and peak memory against the number of cells, beside the same job in scanpy, with pynndescent.

    python benchmarks/scale.py [--cells 10000 100000 1000000]

Cells are redrawn from the real profiles of Kang 2018, so this tests cost and not biology. One in
500 is given 30 markers of its own. Each size runs in a fresh process, after a small warm-up, and
from a backed file above 100,000 cells.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
from common import in_fresh_process, peak_gigabytes, timed
from geometry import scanpy_job
from scipy import sparse

import sc_wasserstein as sw

N_GENES, IN_MEMORY = 3000, 100_000
TRENDS = {"group_key": "cell_type", "target": "NK", "condition_key": "condition", "order": ["ctrl", "stim"]}


def redraw(n_cells):
    rng, real = np.random.default_rng(0), sw.datasets.kang2018()
    real = real[:, np.argsort(-real.X.getnnz(axis=0))[:N_GENES]].copy()
    source, is_rare = rng.integers(real.n_obs, size=n_cells), np.arange(n_cells) % 500 == 0
    # Half of each rate is the cell's own and half its type's, so that no two draws are near copies.
    profiles = real.to_df()
    rates = (
        profiles + profiles.groupby(real.obs["cell_type"], observed=True).transform("mean")
    ).to_numpy() / 2
    blocks = []
    for rows in np.array_split(np.arange(n_cells), n_cells // 2000 + 1):
        block = rates[source[rows]]
        block[is_rare[rows], -30:] += 3
        blocks.append(sparse.csr_matrix(rng.poisson(block).astype(np.float32)))
    obs = real.obs.iloc[source][["cell_type", "condition"]].assign(rare=is_rare)
    return ad.AnnData(
        sparse.vstack(blocks), obs=obs.set_axis(np.arange(n_cells).astype(str)), var=real.var[[]]
    )


def write(n_cells, file):
    redraw(n_cells).write_h5ad(file)


def ours(n_cells, file):
    small = redraw(2000)
    sw.tl.singular_vectors(small, dense=False)
    sw.tl.parallel_trends(small, **TRENDS)
    adata = ad.read_h5ad(file, backed="r" if n_cells > IN_MEMORY else None)
    row = {
        "singular_vectors": timed(sw.tl.singular_vectors, adata),
        "parallel_trends": timed(sw.tl.parallel_trends, adata, **TRENDS),
        "peak GB": peak_gigabytes(),
    }
    rare = adata.obs["rare"].to_numpy()
    return row | {
        "rare cells' neighbours that are rare": rare[adata.obsp["wsv_distances"][rare].indices].mean()
    }


def approximate_search(n_cells):
    """pynndescent as scanpy sets it up, but returning the matrix class that scanpy 1.11 expects."""
    from pynndescent import PyNNDescentTransformer

    class Search(PyNNDescentTransformer):
        def fit_transform(self, *arguments, **options):
            return sparse.csr_matrix(super().fit_transform(*arguments, **options))

    n_trees, n_iters = min(64, 5 + round(n_cells**0.5 / 20)), max(5, round(np.log2(n_cells)))
    return Search(n_neighbors=15, n_trees=n_trees, n_iters=n_iters, n_jobs=-1, random_state=0)


def theirs(n_cells, file):
    scanpy_job(redraw(10_000), approximate_search(10_000))  # to compile
    seconds = timed(scanpy_job, ad.read_h5ad(file), approximate_search(n_cells))
    single = timed(scanpy_job, ad.read_h5ad(file), approximate_search(n_cells), np.float32)
    return {"scanpy": seconds, "with float32 correlations": single, "scanpy's peak GB": peak_gigabytes()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    arguments, rows = parser.parse_args(), {}
    for n_cells in arguments.cells:
        with TemporaryDirectory() as folder:
            file = Path(folder, "cells.h5ad")
            in_fresh_process(write, n_cells, file)
            rows[n_cells] = in_fresh_process(ours, n_cells, file)
            if n_cells <= IN_MEMORY:
                rows[n_cells] |= in_fresh_process(theirs, n_cells, file)
        print(f"{n_cells:,} cells\n{pd.Series(rows[n_cells]).round(2).to_string()}\n", flush=True)
