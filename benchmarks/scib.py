"""Integration by the field's own metrics, beside scVI and Harmony. It takes about half an hour.

    pip install scvi-tools scib-metrics harmonypy
    python benchmarks/scib.py

Each method goes from counts to coordinates with its defaults. Times are seconds of processor time.
"""

import time
import warnings

import pandas as pd
import scanpy as sc
import scvi
from batches import harmonised, study
from common import logged, run, variable
from scib_metrics.benchmark import BatchCorrection, Benchmarker

import sc_wasserstein as sw

#: The studies, and their columns of batches.
STUDIES = {"liu2021": "batch", "kang2018": "condition", "pancreas_studies": "batch"}
SUMMARIES = ["Bio conservation", "Batch correction", "Total"]


def components(adata):
    adata = logged(adata)
    return sc.pp.pca(adata[:, variable(adata, batch_key="batch")].X, 30)


def ours(adata):
    return sw.tl.singular_vectors(adata, batch_key="batch", dense=False, copy=True).obsm["X_wsv"]


def harmony(adata):
    return harmonised(components(adata), adata.obs["batch"])


def autoencoder(adata):
    expressed = logged(adata)
    counts = adata[:, expressed.var_names[variable(expressed, batch_key="batch")]].copy()
    scvi.settings.seed = 0
    scvi.model.SCVI.setup_anndata(counts, batch_key="batch")
    model = scvi.model.SCVI(counts)
    model.train(enable_progress_bar=False)
    return model.get_latent_representation()


def scores(adata):
    """kBET is left out, as it takes longer than all the rest."""
    methods, seconds = {"ours": ours, "Harmony": harmony, "scVI": autoencoder, "uncorrected": components}, {}
    ours(adata[::5])  # to compile
    for name, method in methods.items():
        start = time.process_time()
        adata.obsm[name] = method(adata)
        seconds[name] = time.process_time() - start
    benchmark = Benchmarker(
        adata,
        "batch",
        "label",
        list(methods),
        batch_correction_metrics=BatchCorrection(kbet_per_label=False),
        pre_integrated_embedding_obsm_key="uncorrected",
        progress_bar=False,
    )
    benchmark.benchmark()
    table = benchmark.get_results(min_max_scale=False).loc[list(methods), SUMMARIES].astype(float)
    return table.assign(seconds=pd.Series(seconds))


def integration():
    table = pd.concat({name: scores(study(name, batch)) for name, batch in STUDIES.items()})
    return pd.concat([table, pd.concat({"mean": table.groupby(level=1, sort=False).mean()})])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run(integration)
