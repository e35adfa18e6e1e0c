"""What the benchmarks share: the data, scanpy's preparation of it, scores of a ranking, and the clock."""

import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc


def read(name):
    """One of the prepared files that docs/data.md describes."""
    if "SC_WASSERSTEIN_DATA" not in os.environ:
        raise SystemExit("Set SC_WASSERSTEIN_DATA to the folder that holds the prepared .h5ad files.")
    return sc.read_h5ad(Path(os.environ["SC_WASSERSTEIN_DATA"], f"{name}.h5ad"))


def kang_donors():
    """The cells of `kang2018_large` whose donor is known, in the column "donor"."""
    adata = read("kang2018_large")
    path = Path(os.environ["SC_WASSERSTEIN_DATA"], "kang2018_large_donors.csv")
    adata.obs["donor"] = pd.read_csv(path, index_col="cell", dtype=str)["donor"].astype("category")
    return adata[adata.obs["donor"].notna()].copy()


def logged(adata):
    """A log-normalised copy, with the genes that three cells express."""
    adata = adata[:, np.asarray((adata.X > 0).sum(axis=0)).ravel() >= 3].copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def variable(adata, n=2000, batch_key=None):
    """Booleans for scanpy's `n` most variable genes."""
    if adata.n_vars <= n:
        return np.ones(adata.n_vars, dtype=bool)
    table = sc.pp.highly_variable_genes(adata, n_top_genes=n, batch_key=batch_key, inplace=False)
    return table["highly_variable"].reindex(adata.var_names).to_numpy()


def ranking(distances):
    """For each item, the others from nearest to farthest."""
    return np.argsort(np.where(np.eye(len(distances), dtype=bool), -1, distances), axis=1)[:, 1:]


def mean_average_precision(ranked, labels):
    """How well each item's own label comes first in its row of `ranked`; one at best."""
    hits = labels[ranked] == labels[:, None]
    precision = hits.cumsum(axis=1) / np.arange(1, len(labels))
    return np.mean((precision * hits).sum(axis=1) / hits.sum(axis=1).clip(1))


def timed(function, *arguments, **options):
    """The seconds that one call takes."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def peak_gigabytes():
    """The most memory that this process has held."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(*parts):
    """Print the table of each part that the command line names, or of all."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        print(f"\n{name}\n{by_name[name]().round(3).to_string(na_rep='')}", flush=True)
