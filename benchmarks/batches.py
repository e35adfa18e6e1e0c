"""Integration and mapping beside Harmony (pip install harmonypy), judged by labels that no method sees.

    python benchmarks/batches.py [integration] [other_data] [apart] [nothing_there] [ablation]
                                 [mapping] [calibration] [one_type] [degraded] [scale]

Harmony is given its best all-round setting here: 15 unscaled PCs, compared by their cosine.
`scale` times the usual pipeline instead, in fresh processes.
"""

import warnings
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anndata as ad
import harmonypy
import numpy as np
import pandas as pd
import scanpy as sc
from common import (
    in_fresh_process,
    logged,
    mean_average_precision,
    peak_gigabytes,
    ranking,
    read,
    run,
    timed,
    variable,
)
from scale import approximate_search, redraw
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, f1_score, pairwise_distances, roc_auc_score

import sc_wasserstein as sw

N_CELLS, N_NEIGHBOURS, RESOLUTIONS = 3000, 14, (0.1, 0.3, 1.0)
#: The studies that the defaults were developed on, and their columns of batches.
STUDIES = {
    "tian2019": "batch",
    "pbmc_chemistries": "batch",
    "pancreas_studies": "batch",
    "baron2016_human": "batch",
    "baron2016_species": "batch",
    "kang2018": "condition",
}
#: A study, the batch that is the reference, and the batch that is mapped on to it.
TRANSFERS = [
    ("baron2016_species", "human", "mouse"),
    ("pancreas_studies", "Baron", "Segerstolpe"),
    ("pbmc_chemistries", "3pv2", "5p"),
    ("kang2018", "ctrl", "stim"),
    ("baron2016_species", "mouse", "human"),
    ("pancreas_studies", "Segerstolpe", "Baron"),
    ("tian2019", "10x_5cl", "dropseq"),
    ("liu2021", "B2", "B3"),
    ("kang2018", "stim", "ctrl"),
    ("pbmc_chemistries", "5p", "3pv1"),
    ("baron2016_human", "human3", "human1"),
    ("tian2019", "10x_5cl", "celseq2_5cl_p3"),
]
#: A study, and the types that make one of its two batches.
SPLITS = [
    ("pbmc3k", "Mono|DC"),
    ("pbmc3k", " T"),
    ("baron2016_human", "alpha|beta|gamma|delta|epsilon"),
    ("zeisel2015", "pyramidal|interneurons"),
    ("stoeckius2018", "HEK|K562"),
    ("kang2018", "Mono|DC"),
]


def study(name, batch=None, label="cell_type"):
    """Up to `N_CELLS` cells, with no annotation but `batch` and `label`."""
    adata = read(name)
    adata = adata[np.sort(np.random.default_rng(1).permutation(adata.n_obs)[:N_CELLS])]
    obs = pd.DataFrame({"batch": "one" if batch is None else adata.obs[batch], "label": adata.obs[label]})
    return ad.AnnData(adata.X.copy(), obs=obs.astype(str).astype("category"), var=adata.var[[]])


def with_private_types(adata):
    """The two commonest types are each taken out of every other batch, which invites false matches."""
    first, second = adata.obs["label"].value_counts().index[:2]
    absent = np.where(adata.obs["batch"].cat.codes % 2, first, second)
    return adata[adata.obs["label"].astype(str) != absent].copy()


def with_planted_batches(adata, n_batches):
    """Deal the cells into batches, each of which captures every gene's molecules at its own rate."""
    rng, counts = np.random.default_rng(0), sparse.csr_matrix(adata.X)
    batches = rng.integers(n_batches, size=adata.n_obs)
    capture = np.minimum(rng.lognormal(-0.6, 0.6, (n_batches, adata.n_vars)), 1)
    rates = capture[np.repeat(batches, np.diff(counts.indptr)), counts.indices]
    counts.data = rng.binomial(counts.data.astype(int), rates).astype(np.float32)
    counts.eliminate_zeros()
    return ad.AnnData(counts, obs=adata.obs.assign(batch=pd.Categorical(batches.astype(str))), var=adata.var)


def harmonised(scores, batches):
    table = pd.DataFrame({"batch": np.asarray(batches, dtype=str)})
    return harmonypy.run_harmony(scores.astype(np.float64), table, "batch", verbose=False).Z_corr


def harmony_distances(adata):
    adata = logged(adata)
    values = adata.X[:, variable(adata, batch_key="batch")].toarray()
    scores = PCA(15, random_state=0).fit_transform(values)
    return pairwise_distances(harmonised(scores, adata.obs["batch"]), metric="cosine")


def learned_distances(adata, batch_key):
    return sw.tl.singular_vectors(adata, batch_key=batch_key, copy=True).obsp["wsv"]


def leiden_agreement(nearest, labels):
    """The adjusted Rand index of Leiden on the graph of nearest cells, at the best of a few resolutions."""
    n_cells = len(nearest)
    edges = np.ones(nearest.size), nearest.ravel(), np.arange(n_cells + 1) * N_NEIGHBOURS
    graph, cells = sparse.csr_matrix(edges, shape=(n_cells, n_cells)), ad.AnnData(shape=(n_cells, 0))
    scores = []
    for resolution in RESOLUTIONS:
        sc.tl.leiden(cells, resolution, adjacency=graph.maximum(graph.T), flavor="igraph", n_iterations=2)
        scores.append(adjusted_rand_score(labels, cells.obs["leiden"]))
    return max(scores)


def judge(distances, obs):
    labels, batches = (obs[key].cat.codes.to_numpy() for key in ("label", "batch"))
    ranked = ranking(distances)
    nearest = ranked[:, :N_NEIGHBOURS]
    is_alike, is_foreign = labels[nearest] == labels[:, None], batches[nearest] != batches[:, None]
    in_own_batch = obs.groupby(["label", "batch"], observed=True).transform("size")
    if_mixed = 1 - in_own_batch / obs.groupby("label", observed=True).transform("size")
    return {
        "mAP": mean_average_precision(ranked, labels),
        "purity": is_alike.mean(),
        "mixing": min((is_alike & is_foreign).mean() / if_mixed.mean(), 1),
        "Leiden": leiden_agreement(nearest, labels),
    }


def compare(tasks):
    rows = {}
    for name, adata in tasks:
        rows[name, "ours"] = judge(learned_distances(adata, "batch"), adata.obs)
        rows[name, "Harmony"] = judge(harmony_distances(adata), adata.obs)
    return with_means(rows)


def with_means(rows):
    table = pd.DataFrame(rows).T
    return pd.concat([table, pd.concat({"mean": table.groupby(level=1, sort=False).mean()})])


def development_tasks():
    studies = {name: study(name, batch) for name, batch in STUDIES.items()}
    return studies | {f"{name}, private types": with_private_types(adata) for name, adata in studies.items()}


def other_tasks():
    return {
        "kang2018 by donor": study("kang2018", "donor"),
        "zhao2021 by patient": study("zhao2021", "patient", label="condition"),
        "zeisel2015, planted": with_private_types(with_planted_batches(study("zeisel2015"), 4)),
        "bastidas2019, planted": with_planted_batches(study("bastidas2019"), 4),
        "pbmc3k, 50 planted": with_planted_batches(study("pbmc3k"), 50),
    }


def split_tasks():
    """One sample each, cut into two batches that share no type."""
    tasks = {}
    for name, pattern in SPLITS:
        adata = study(name, "condition" if name == "kang2018" else None)
        adata = adata[adata.obs["batch"] != "stim"].copy()
        adata.obs["batch"] = adata.obs["label"].str.contains(pattern).astype("category")
        tasks[f"{name}: {pattern}"] = adata
    return tasks


def integration():
    return compare(development_tasks().items())


def other_data():
    """Tasks that the matching was not tuned on."""
    return compare(other_tasks().items())


def purity(distances, labels):
    codes = labels.cat.codes.to_numpy()
    return (codes[ranking(distances)[:, :N_NEIGHBOURS]] == codes[:, None]).mean()


def apart():
    """The share of neighbours of a cell's own type, where batches share no type."""
    ways = {
        "no batch_key": lambda adata: learned_distances(adata, None),
        "ours": lambda adata: learned_distances(adata, "batch"),
        "Harmony": harmony_distances,
    }
    tasks = split_tasks().items()
    return pd.DataFrame({way: {n: purity(f(a), a.obs["label"]) for n, a in tasks} for way, f in ways.items()})


def ablation():
    """Each step of the integration taken out in turn: means over 17 tasks, and purity over the splits."""
    here = "sc_wasserstein.matching"
    without = {
        "nothing": nullcontext(),
        "centres of mass": patch(
            "sc_wasserstein.metric.batches.integration.CentresOfMass.__call__", lambda _, x: x
        ),
        "levelling of costs": patch(f"{here}.plans._levelled", lambda costs: costs - costs.min()),
        "regional offsets": patch(f"{here}.offsets.PRIOR_SHARE", 1e12),
        "evening out": patch(f"{here}.agreement.SHRINK", 0),
        "reproducibility": patch(f"{here}.agreement.NEGLIGIBLE", 1e6),
        "support": patch(f"{here}.support.SAME_GENES", (1e-9, 8)),
    }
    tasks, splits, rows = development_tasks() | other_tasks(), split_tasks(), {}
    for name, change in without.items():
        with change:
            scores = pd.DataFrame(
                judge(learned_distances(adata, "batch"), adata.obs) for adata in tasks.values()
            )
            kept = [
                purity(learned_distances(adata, "batch"), adata.obs["label"]) for adata in splits.values()
            ]
        rows[name] = {**scores.mean(), "purity of splits": np.mean(kept)}
    return pd.DataFrame(rows).T


def our_transfer(reference, query):
    """Each query cell's best label, the confidence in it, its novelty, and whether it is unknown."""
    reference = sw.tl.singular_vectors(reference, dense=False, copy=True)
    mapped = sw.tl.map_cells(query, reference=reference, labels="label", copy=True).obs
    columns = ("wsv_label_nearest", "wsv_label_confidence", "wsv_novelty")
    return *(mapped[column].to_numpy() for column in columns), (mapped["wsv_label"] == "unknown").to_numpy()


def harmony_transfer(reference, query):
    """Unlike ours, it fits both objects together."""
    across = harmony_distances(ad.concat([reference, query]))[reference.n_obs :, : reference.n_obs]
    labels = reference.obs["label"]
    votes = np.eye(labels.cat.categories.size)[labels.cat.codes][across.argsort(axis=1)[:, :15]].mean(axis=1)
    return labels.cat.categories[votes.argmax(axis=1)], votes.max(axis=1), across.min(axis=1), None


def logistic_transfer(reference, query):
    """On variable genes, standardised by the reference. Its novelty is one less its confidence."""
    both = logged(ad.concat([reference, query]))
    known, new = np.split(both.X[:, variable(both, batch_key="batch")].toarray(), [reference.n_obs])
    known, new = (((x - known.mean(axis=0)) / (known.std(axis=0) + 0.1)).clip(-10, 10) for x in (known, new))
    model = LogisticRegression(C=0.05, max_iter=200).fit(known, reference.obs["label"])
    confidence = model.predict_proba(new).max(axis=1)
    return model.predict(new), confidence, 1 - confidence, None


METHODS = {"ours": our_transfer, "Harmony": harmony_transfer, "logistic regression": logistic_transfer}


def transfers():
    """Yield each transfer's name, its reference, and the query's cells of the types that it has."""
    for name, known, new in TRANSFERS:
        adata = study(name, STUDIES.get(name, "batch"))
        reference, query = (adata[adata.obs["batch"] == batch].copy() for batch in (known, new))
        yield (
            f"{name}: {new} on to {known}",
            reference,
            query[query.obs["label"].isin(reference.obs["label"])].copy(),
        )


def mapping():
    """Novelty is for the query's second commonest type, once it is taken out of the reference."""
    rows = {}
    for name, reference, query in transfers():
        truth = query.obs["label"].to_numpy()
        is_absent = truth == query.obs["label"].value_counts().index[1]
        fewer = reference[~reference.obs["label"].isin(truth[is_absent])].copy()
        for method, transfer in METHODS.items():
            labels, _, _, is_unknown = transfer(reference, query)
            _, _, novelty, is_found = transfer(fewer, query)
            rows[name, method] = {
                "accuracy": np.mean(labels == truth),
                "macro F1": f1_score(truth, labels, labels=np.unique(truth), average="macro"),
                "novelty": roc_auc_score(is_absent, novelty),
                "known called unknown": np.nan if is_unknown is None else is_unknown.mean(),
                "absent called unknown": np.nan if is_found is None else is_found[is_absent].mean(),
            }
    return with_means(rows)


def calibration():
    """How often the best label is right, by the confidence in it. Every transfer counts alike."""
    parts = []
    for _, reference, query in transfers():
        for method, transfer in METHODS.items():
            labels, confidence, *_ = transfer(reference, query)
            is_right = (labels == query.obs["label"].to_numpy()) / query.n_obs
            parts.append(
                pd.DataFrame(
                    {"method": method, "confidence": confidence, "right": is_right, "cells": 1 / query.n_obs}
                )
            )
    table = pd.concat(parts)
    bins = pd.cut(table["confidence"], [0, 0.4, 0.6, 0.85, 0.95, 1.01], right=False)
    sums = table.groupby([bins, "method"], observed=True)[["right", "cells"]].sum()
    return pd.DataFrame(
        {"right": sums["right"] / sums["cells"], "cells": sums["cells"] / len(TRANSFERS)}
    ).unstack()


def is_right(query, reference, corrected=True):
    """Whether each cell gets its own label, with the query's offset removed or left in."""
    no_offset = patch("sc_wasserstein.metric.mapping.mapped.find_offset", return_value=0)
    with nullcontext() if corrected else no_offset:
        mapped = sw.tl.map_cells(query, reference=reference, labels="label", copy=True).obs
    return mapped["wsv_label_nearest"].astype(str) == mapped["label"].astype(str)


def references_and_queries():
    """Every transfer, and then three samples that are cut in two, and so have no batch effect."""
    yield from transfers()
    for name in ("pbmc3k", "zeisel2015", "bastidas2019"):
        adata = study(name)
        yield f"{name}: one batch", adata[::2], adata[1::2]


def one_type():
    """Each type with ten cells on both sides is mapped alone. Accuracies are means over the types."""
    rows = {}
    for name, reference, query in references_and_queries():
        reference = sw.tl.singular_vectors(reference, dense=False, copy=True)
        in_sample = is_right(query, reference)
        sizes = pd.concat([adata.obs["label"].value_counts() for adata in (reference, query)], axis=1)
        for label in sizes.index[(sizes >= 10).all(axis=1)]:
            cells = query[query.obs["label"] == label]
            rows[name, label] = {
                "alone": is_right(cells, reference).mean(),
                "uncorrected": is_right(cells, reference, corrected=False).mean(),
                "within its sample": in_sample[cells.obs_names].mean(),
            }
    table = pd.DataFrame(rows).T
    table["largest loss"] = (table["uncorrected"] - table["alone"]).clip(lower=0)
    summaries = dict.fromkeys(table, "mean") | {"largest loss": "max"}
    return table.groupby(level=0, sort=False).agg(summaries)


def degraded():
    """600 cells of PBMC 3k lose genes or molecules, and are mapped on to 900 others."""
    adata, rng, rows = study("pbmc3k"), np.random.default_rng(0), {}
    reference, query = sw.tl.singular_vectors(adata[:900], copy=True), adata[900:1500]
    counts, luck = query.X.toarray().astype(int), rng.random(query.n_vars)
    versions = {
        f"{share:.0%} of genes zeroed": counts * (luck > share) for share in (0, 0.3, 0.55, 0.7, 0.85)
    }
    versions |= {
        f"{share:.0%} of molecules": rng.binomial(counts, share) for share in (0.15, 0.06, 0.04, 0.02)
    }
    for name, values in versions.items():
        cells = ad.AnnData(values, obs=query.obs, var=query.var)
        rows[name] = {
            "ours": is_right(cells, reference).mean(),
            "uncorrected": is_right(cells, reference, corrected=False).mean(),
        }
    return pd.DataFrame(rows).T


def nothing_there():
    """Random batch labels on PBMC 3k, beside no labels."""
    adata, rows = study("pbmc3k"), {}
    plain = learned_distances(adata, None)
    nearest = ranking(plain)[:, :N_NEIGHBOURS]
    for n_batches in (2, 10, 50):
        adata.obs["batch"] = np.random.default_rng(0).integers(n_batches, size=adata.n_obs)
        distances = learned_distances(adata, "batch")
        is_kept = ranking(distances)[:, :N_NEIGHBOURS, None] == nearest[:, None]
        rows[f"{n_batches} batches"] = {
            "correlation of distances": np.corrcoef(plain.ravel(), distances.ravel())[0, 1],
            "neighbours kept": is_kept.any(axis=2).mean(),
        }
    return pd.DataFrame(rows).T


def our_job(adata):
    sw.tl.singular_vectors(adata, batch_key="batch", dense=False)
    return adata.obsp["wsv_distances"]


def harmony_job(adata):
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, batch_key="batch")
    sc.pp.pca(adata, 50)
    adata.obsm["X_harmony"] = harmonised(adata.obsm["X_pca"], adata.obs["batch"])
    sc.pp.neighbors(adata, use_rep="X_harmony", transformer=approximate_search(adata.n_obs))
    return adata.obsp["distances"]


def write_cells(file):
    with_planted_batches(redraw(100_000), 50).write_h5ad(file)


def measure(job, file):
    adata = ad.read_h5ad(file)
    job(adata[:10_000].copy())  # to compile
    graphs = []
    seconds = timed(lambda: graphs.append(job(adata).tocoo()))
    types, batches = (adata.obs[key].cat.codes.to_numpy() for key in ("cell_type", "batch"))
    cells, neighbours = graphs[0].row, graphs[0].col
    return {
        "seconds": seconds,
        "peak GB": peak_gigabytes(),
        "purity": (types[cells] == types[neighbours]).mean(),
        "neighbours from other batches": (batches[cells] != batches[neighbours]).mean(),
    }


def time_mapping(file):
    """Seconds to map all the cells on to a reference of 10,000 others, and to fit them instead."""
    adata = ad.read_h5ad(file)
    reference = sw.tl.singular_vectors(redraw(10_000), copy=True)
    sw.tl.map_cells(adata[:500].copy(), reference=reference, labels="cell_type")  # to compile
    jobs = {
        "map_cells": lambda: sw.tl.map_cells(adata, reference=reference, labels="cell_type"),
        "map_cells, by batch": lambda: sw.tl.map_cells(
            adata, reference=reference, labels="cell_type", batch_key="batch"
        ),
        "singular_vectors, no batches": lambda: sw.tl.singular_vectors(adata),
    }
    return {name: {"seconds": timed(job)} for name, job in jobs.items()}


def scale():
    """100,000 cells redrawn from Kang 2018, in 50 planted batches, from counts to neighbours."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "cells.h5ad")
        in_fresh_process(write_cells, file)
        jobs = {"ours": our_job, "scanpy and harmonypy": harmony_job}
        rows = {name: in_fresh_process(measure, job, file) for name, job in jobs.items()}
        return pd.DataFrame(rows | in_fresh_process(time_mapping, file)).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.DataWarning)  # empty cells, missing genes and batches left apart
    run(
        integration,
        other_data,
        apart,
        nothing_there,
        ablation,
        mapping,
        calibration,
        one_type,
        degraded,
        scale,
    )
