"""Seconds for every public tool, table and plot: the first call in a process, a second, and on many cells.

    NUMBA_CACHE_DIR=$(mktemp -d) python benchmarks/interfaces.py [number of cells]

The empty cache puts compilation into the first calls. Plots include rendering.
"""

import sys
import time
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from scale import TRENDS, redraw

import sc_wasserstein as sw


def tour(adata):
    seconds = {}

    def call(function, *arguments, **options):
        namespace = function.__module__.split(".")[1]
        start = time.perf_counter()
        result = function(*arguments, **options | ({"show": False} if namespace == "pl" else {}))
        if namespace == "pl":
            plt.gcf().canvas.draw()
        seconds[f"{namespace}.{function.__name__}"] = time.perf_counter() - start
        plt.close("all")
        return result

    query, by_type = adata[:1000].copy(), {"groupby": "cell_type"}
    call(sw.tl.singular_vectors, adata)
    call(sw.tl.gene_modules, adata)
    call(sw.tl.map_cells, query, reference=adata, labels="cell_type")
    call(sw.pl.explanation, call(sw.tl.explain_distance, adata, source="B", target="NK", **by_type))
    call(sw.pl.group_distances, call(sw.tl.group_distances, adata, **by_type))
    call(sw.get.cell_distances, adata, query.obs_names)
    call(sw.get.nearest_genes, adata, "NKG7")
    for function in (
        sw.get.gene_distances,
        sw.get.gene_modules,
        sw.pl.convergence,
        sw.pl.gene_distances,
        sw.pl.gene_map,
    ):
        call(function, adata)
    for function in (sw.pl.cell_distances, sw.pl.module_scores):
        call(function, adata, **by_type)

    predicted = call(sw.tl.parallel_trends, adata, **TRENDS)
    for function in (sw.pl.prediction, sw.pl.gene_distributions, sw.pl.predicted_change, sw.pl.time_course):
        call(function, predicted, observed=adata)
    for function in (sw.pl.velocity, sw.pl.reference_weights):
        call(function, predicted)
    design = {name: value for name, value in TRENDS.items() if name != "target"}
    call(sw.pl.validation, call(sw.tl.cross_validate, adata, **design))
    effect = call(sw.tl.treatment_effect, adata, **TRENDS)
    for function in (sw.pl.gene_effects, sw.pl.population_effects):
        call(function, effect)
    return seconds


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", sw.DataWarning)  # some of Kang's cell types are tiny
    n_cells = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    columns = {f"Kang, {call} call": tour(sw.datasets.kang2018()) for call in ("first", "second")}
    columns[f"{n_cells:,} redrawn cells"] = tour(redraw(n_cells))
    print(pd.DataFrame(columns).sort_index().round(1).to_string())
