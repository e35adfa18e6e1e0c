"""Score the default singular vectors beside PCA, with an ablation.

    python benchmarks/geometry.py [part ...]

The parts are speed, quality, panels, clusters, ablation, depth, stability and agreement.
No label reaches `singular_vectors`.
"""

from functools import partial

import numpy as np
import pandas as pd
import scanpy as sc
from common import logged, mean_average_precision, ranking, read, run, timed, variable
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import sc_wasserstein as sw

PAPER = {"method": "sinkhorn", "regularizer": "l1", "scale": "max", "transform": None, "tau": 1e-3}


def where(adata, column, value):
    return adata[adata.obs[column] == value]


def development_sets():
    """The data on which the defaults were chosen."""
    zeisel = read("zeisel2015")
    zeisel.obs["cell_type"] = zeisel.obs["subtype"]
    sets = {name: read(name) for name in ("pbmc3k", "baron2016_human", "bastidas2019", "stoeckius2018")}
    sets["kang2018, controls"] = where(read("kang2018"), "condition", "ctrl")
    sets["zeisel2015, subtypes"] = zeisel[zeisel.obs["subtype"] != "(none)"]
    return {name: logged(adata) for name, adata in sets.items()}


def other_sets():
    """Data that had no part in choosing the defaults, and scanpy's logarithms of 765 chosen genes."""
    reduced = sc.datasets.pbmc68k_reduced().raw.to_adata()
    reduced.obs["cell_type"] = reduced.obs["bulk_labels"]
    return {
        "mouse pancreas": logged(where(read("baron2016_species"), "batch", "mouse")),
        "Segerstolpe's pancreas": logged(where(read("pancreas_studies"), "batch", "Segerstolpe")),
        "5' blood": logged(where(read("pbmc_chemistries"), "batch", "5p")),
        "pbmc68k_reduced": reduced,
    }


def learn(adata, **options):
    result = sc.AnnData(adata.X, obs=adata.obs[[]], var=adata.var.filter(["feature_types"]))
    sw.tl.singular_vectors(result, **options)
    return result


def codes(adata):
    return adata.obs["cell_type"].astype(str).astype("category").cat.codes.to_numpy()


def cell_scores(distances, labels):
    ranked = ranking(distances)
    is_right = pd.Series([np.bincount(row).argmax() for row in labels[ranked[:, :15]]] == labels)
    return {
        "cell mAP": mean_average_precision(ranked, labels),
        "kNN": is_right.mean(),
        "balanced kNN": is_right.groupby(labels).mean().mean(),
    }


def marker_panel(adata):
    """Each variable gene's type, for the 15 genes a type that lead every other type most, by 0.3 SD."""
    table = adata[:, variable(adata)].to_df()
    groups = table.groupby(codes(adata))
    means = groups.mean()[groups.size() >= 15]
    first, second = np.sort(means, axis=0)[[-1, -2]]
    genes = pd.DataFrame({"type": means.idxmax(), "lead": (first - second) / table.std(ddof=0)})
    panel = genes[genes["lead"] > 0.3].sort_values("lead", ascending=False).groupby("type").head(15)
    return panel.groupby("type").filter(lambda markers: len(markers) >= 4)["type"]


def scores(cell_distances, gene_distances, adata, panel):
    gene_map = mean_average_precision(ranking(gene_distances), panel.to_numpy())
    return cell_scores(cell_distances, codes(adata)) | {"gene mAP": gene_map}


def our_scores(adata, panel, **options):
    result = learn(adata, keep_genes=panel.index, **options)
    genes = sw.get.gene_distances(result, panel.index).to_numpy()
    return scores(sw.get.cell_distances(result).to_numpy(), genes, adata, panel)


def rivals(adata, panel):
    """The best plain PCA that we found, and that of scanpy's tutorials with correlations between genes."""
    values, markers = adata[:, variable(adata)].to_df().to_numpy(), adata[:, panel.index].to_df().to_numpy().T
    tuned = PCA(15, random_state=0).fit_transform(values)
    loadings = markers @ (tuned / np.linalg.norm(tuned, axis=0))
    usual = PCA(50, random_state=0).fit_transform(sc.pp.scale(values, max_value=10, copy=True))
    return {
        "cosine, 15 PCs": scores(
            cdist(tuned, tuned, "cosine"), cdist(loadings, loadings, "cosine"), adata, panel
        ),
        "scaled, 50 PCs": scores(cdist(usual, usual), cdist(markers, markers, "correlation"), adata, panel),
    }


def with_means(rows):
    table = pd.DataFrame(rows).T
    return pd.concat([table, pd.concat({"mean": table.groupby(level=1, sort=False).mean()})])


def quality():
    tables = {}
    for role, sets in {"developed on": development_sets(), "other": other_sets()}.items():
        rows = {}
        for name, adata in sets.items():
            panel = marker_panel(adata)
            for method, row in ({"default": our_scores(adata, panel)} | rivals(adata, panel)).items():
                rows[name, method] = row
        tables[role] = with_means(rows)
    return pd.concat(tables)


def panel_sets():
    """Cytometry after arcsinh, and the nine antibodies that five CITE-seq studies share, as counts."""
    sets = {name: read(name) for name in ("hdstim_chi11", "spectre_wnv")}
    proteins = read("adtnorm_13studies")
    proteins.obs["cell_type"], proteins.var["feature_types"] = (
        proteins.obs["cell_subtype"],
        "Antibody Capture",
    )
    gated = proteins[proteins.obs["cell_type"] != "undefined"]
    for study in ("hao_2020", "kotliarov_2020", "triana_2021", "witkowski_2020", "granja_2019_pbmc"):
        sets[study] = where(gated, "batch", study)
    rng = np.random.default_rng(0)
    return {name: adata[rng.permutation(adata.n_obs)[:3000]].copy() for name, adata in sets.items()}


def panels():
    """The rivals get centred log-ratios of antibody counts, and cytometry as it is."""
    rows = {}
    for name, adata in panel_sets().items():
        values = adata.to_df().to_numpy()
        if "feature_types" in adata.var:
            values = np.log1p(values) - np.log1p(values).mean(axis=1, keepdims=True)
        components = PCA(min(15, adata.n_vars - 1), random_state=0).fit_transform(values)
        methods = {
            "default": learn(adata).obsp["wsv"],
            "regulariser alone": learn(adata, tau=1e6).obsp["wsv"],
            "cosine, 15 PCs": cdist(components, components, "cosine"),
            "Euclidean": cdist(values, values),
        }
        for method, distances in methods.items():
            rows[name, method] = cell_scores(distances, codes(adata))
    return with_means(rows)


def leiden_scores(adata, labels, neighbors_key=None):
    """Means over three seeds. A type is found if it is the majority of a cluster."""
    runs = []
    for seed in range(3):
        sc.tl.leiden(adata, neighbors_key=neighbors_key, flavor="igraph", n_iterations=2, random_state=seed)
        majorities = pd.crosstab(adata.obs["leiden"].to_numpy(), labels).idxmax(axis=1)
        agreement = adjusted_rand_score(labels, adata.obs["leiden"])
        found = majorities.nunique() / len(set(labels))
        runs.append({"clusters": len(majorities), "ARI": agreement, "types found": found})
    return pd.DataFrame(runs).mean()


def clusters():
    """Leiden at its default resolution, on our graph and on that of 50 principal components."""
    rows = {}
    for name, adata in development_sets().items():
        usual = adata[:, variable(adata)].copy()
        sc.pp.pca(usual, 50)
        sc.pp.neighbors(usual, transformer="sklearn")
        rows[name, "default"] = leiden_scores(learn(adata), codes(adata), "wsv")
        rows[name, "scanpy"] = leiden_scores(usual, codes(adata))
    return with_means(rows)


def ablation():
    """Means over the development sets. The paper's settings are slow, and run on PBMC 3k alone."""
    rows, sets = {}, development_sets()
    del sets["stoeckius2018"]  # without the regulariser, its kernel is indefinite and the call refuses
    variants = {
        "default": {},
        "regulariser alone": {"tau": 1e6},
        "transport alone": {"tau": 0},
        "no dense matrix": {"dense": False},
    }
    for name, adata in sets.items():
        panel = marker_panel(adata)
        for method, options in variants.items():
            rows[name, method] = our_scores(adata, panel, **options)
    means, blood = with_means(rows).loc["mean"], sets["pbmc3k"]
    paper = our_scores(blood, marker_panel(blood), mask_var=variable(blood, 1000), max_iter=15, **PAPER)
    means.loc["the paper's settings, pbmc3k"] = paper
    return means


def depth():
    """Keep a third of the molecules in half of the cells. At best, half of the neighbours are alike."""
    rng, adata = np.random.default_rng(0), read("pbmc3k")
    thinned, counts = rng.random(adata.n_obs) < 0.5, adata.X.tocsr()
    kept = np.where(thinned, 1 / 3, 1).repeat(np.diff(counts.indptr))
    counts.data = rng.binomial(counts.data.astype(int), kept).astype(np.float32)
    adata.X = counts
    normalised = logged(adata)
    components = PCA(15, random_state=0).fit_transform(normalised.X[:, variable(normalised)].toarray())
    methods = {"default": learn(adata).obsp["wsv"], "cosine, 15 PCs": cdist(components, components, "cosine")}
    rows = {}
    for method, distances in methods.items():
        alike = np.mean(thinned[ranking(distances)[:, :15]] == thinned[:, None])
        rows[method] = cell_scores(distances, codes(adata)) | {"neighbours of like depth": alike}
    return pd.DataFrame(rows).T


def stability():
    """The share of neighbours that stay, with another seed, or with one more cell across a threshold."""
    blood, kang = read("pbmc3k"), read("kang2018_large")
    kang = kang[np.random.default_rng(0).permutation(kang.n_obs)]
    pairs = {
        "pbmc3k, another seed": (learn(blood), learn(blood, random_state=1)),
        "pbmc3k, 512 cells and one more": (learn(blood[:512]), learn(blood[:513])),
        "pbmc3k, all cells but one": (learn(blood[:-1]), learn(blood)),
        "kang2018_large, 5,000 cells and one more": (learn(kang[:5000]), learn(kang[:5001])),
    }
    rows = {}
    for name, (first, second) in pairs.items():
        before, after = (
            fit.obsp["wsv_distances"][: first.n_obs, : first.n_obs] > 0 for fit in (first, second)
        )
        rows[name] = {"neighbours kept": before.multiply(after).sum() / before.sum()}
    return pd.DataFrame(rows).T


def agreement():
    """Spearman's correlation of the bound with the converged divergence, on 2,000 pairs under one cost."""
    rows = {}
    for name, adata in development_sets().items():
        found = sw.metric.singular_vectors(adata.X)
        sides = {
            "cells": (found.geometry.model.histograms(found.profiles), found.iteration.column_cost),
            "genes": (found.problem.gene_histograms, found.iteration.row_cost),
        }
        for side, (histograms, cost) in sides.items():
            pairs = np.random.default_rng(0).integers(len(histograms), size=(2000, 2))
            options = {"epsilon": found.geometry.epsilon, "tol": 1e-3}
            bound = sw.transport.paired(histograms, cost, pairs, method="bound", **options)
            divergence = sw.transport.paired(histograms, cost, pairs, method="sinkhorn", **options)
            rows[name, side] = {
                "Spearman": spearmanr(bound, divergence)[0],
                "bound / divergence": bound.mean() / divergence.mean(),
            }
    return pd.DataFrame(rows).T


def scanpy_job(adata, transformer="sklearn", dtype=np.float64):
    """From counts to 2,000 variable genes, 50 PCs, neighbours, and those genes' correlations."""
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, 50)
    sc.pp.neighbors(adata, transformer=transformer)
    np.corrcoef(adata.X[:, adata.var["highly_variable"].to_numpy()].toarray(), rowvar=False, dtype=dtype)


def speed():
    """Seconds from counts, in turn: the first call in this process, then the median of nine more.

    NumPy takes correlations in double precision unless it is told otherwise, which is quicker.
    """
    rows = {}
    for name in ("pbmc3k", "baron2016_human", "kang2018", "kang2018_large"):
        counts = read(name)
        jobs = {
            "singular_vectors": sw.tl.singular_vectors,
            "scanpy": scanpy_job,
            "float32": partial(scanpy_job, dtype=np.float32),
        }
        seconds = pd.DataFrame(
            [{key: timed(job, counts.copy()) for key, job in jobs.items()} for _ in range(10)]
        )
        rows[name, "first"], rows[name, "warm"] = seconds.iloc[0], seconds.iloc[1:].median()
    table = pd.DataFrame(rows).T
    return table.assign(
        ratio=table["singular_vectors"] / table["scanpy"],
        to_float32=table["singular_vectors"] / table["float32"],
    )


if __name__ == "__main__":
    run(speed, quality, panels, clusters, ablation, depth, stability, agreement)
