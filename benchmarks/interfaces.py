"""Seconds for every public tool, table and plot: the first call in a process, a second, and on many cells.

    NUMBA_CACHE_DIR=$(mktemp -d) python benchmarks/interfaces.py [number of cells, or 0 to skip that]

The empty cache puts compilation into the first calls. Plots include rendering.
"""

import inspect
import sys
import warnings
from time import perf_counter

import matplotlib.pyplot as plt
import pandas as pd
from scale import TRENDS, redraw

import sc_wasserstein as sw

PUBLIC = {
    function: f"{namespace}.{name}"
    for namespace in ("tl", "get", "pl")
    for name, function in inspect.getmembers(getattr(sw, namespace), inspect.isfunction)
}


class Stopwatch(dict):
    """Calls a public function, and keeps the seconds that it took."""

    def __call__(self, function, *arguments, variant="", **options):
        name, start = PUBLIC[function], perf_counter()
        if name.startswith("pl."):
            result = function(*arguments, show=False, **options).figure.canvas.draw()
        else:
            result = function(*arguments, **options)
        self[f"{name} {variant}".strip()] = perf_counter() - start
        plt.close("all")
        return result


def distances(call, adata):
    query, by_type = adata[:1000].copy(), {"groupby": "cell_type"}
    call(sw.tl.singular_vectors, adata)
    call(sw.tl.neighbors, adata)
    call(sw.tl.gene_modules, adata)
    call(sw.tl.map_cells, query, reference=adata, labels="cell_type")
    call(sw.pl.explanation, call(sw.tl.explain_distance, adata, source="B", target="NK", **by_type))
    call(sw.pl.group_distances, call(sw.tl.group_distances, adata, **by_type))
    call(sw.get.cell_distances, adata, query.obs_names)
    call(sw.get.nearest_genes, adata, "NKG7")
    for table in (sw.get.gene_distances, sw.get.gene_modules):
        call(table, adata)
    for plot in (sw.pl.convergence, sw.pl.gene_distances, sw.pl.gene_map):
        call(plot, adata)
    for plot in (sw.pl.cell_distances, sw.pl.module_scores):
        call(plot, adata, **by_type)
    call(sw.tl.singular_vectors, adata, batch_key="condition", variant="with batch_key")
    call(sw.pl.batch_mixing, adata, **by_type)


def predictions(call, adata):
    design = {name: value for name, value in TRENDS.items() if name != "target"}
    predicted = call(sw.tl.parallel_trends, adata, **TRENDS)
    for plot in (sw.pl.prediction, sw.pl.gene_distributions, sw.pl.predicted_change, sw.pl.time_course):
        call(plot, predicted, observed=adata)
    for function in (sw.get.response, sw.pl.response, sw.pl.velocity, sw.pl.reference_weights):
        call(function, predicted)
    targets = ["B", "NK", "CD8 T", "CD14 Mono"]
    many = call(sw.tl.parallel_trends, adata, target=targets, variant="for four targets", **design)
    call(sw.pl.response_map, many)
    call(sw.pl.validation, call(sw.tl.cross_validate, adata, **design))
    effect = call(sw.tl.treatment_effect, adata, **TRENDS)
    for plot in (sw.pl.gene_effects, sw.pl.population_effects):
        call(plot, effect)


def samples(call, adata):
    """Eight donors are dealt at random, each with both conditions."""
    adata.obs["dealt"] = pd.Categorical(pd.RangeIndex(adata.n_obs) % 8).rename_categories(str)
    adata.obs["sample"] = adata.obs["dealt"].astype(str) + adata.obs["condition"].astype(str)
    design = {"sample_key": "sample", "condition_key": "condition", "control": "ctrl", "donor_key": "dealt"}
    call(sw.tl.compare_samples, adata, groupby="cell_type", **design)
    call(sw.pl.gene_shifts, adata, "NK")
    tables = (sw.get.samples, sw.get.abundance, sw.get.gene_shifts)
    plots = (sw.pl.sample_map, sw.pl.sample_distances, sw.pl.abundance, sw.pl.shifts, sw.pl.donor_responses)
    for function in (*tables, *plots):
        call(function, adata)


def tour(adata):
    seconds = Stopwatch()
    distances(seconds, adata)
    predictions(seconds, adata)
    samples(seconds, adata)
    assert not (untimed := set(PUBLIC.values()) - set(seconds)), f"Add {untimed} to the tour."
    return seconds


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", sw.DataWarning)  # some of Kang's cell types are tiny
    n_cells = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    columns = {f"Kang, {call} call": tour(sw.datasets.kang2018()) for call in ("first", "second")}
    if n_cells:
        columns[f"{n_cells:,} redrawn cells"] = tour(redraw(n_cells))
    print(pd.DataFrame(columns).sort_index().round(2).to_string())
