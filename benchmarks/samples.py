"""The comparison of samples beside the usual tools (pip install harmonypy igraph pydeseq2).

python benchmarks/samples.py [similarity] [planted] [hard_cases] [genes] [shuffled] [depth] [scale]
"""

import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from common import (
    in_fresh_process,
    kang_donors,
    logged,
    peak_gigabytes,
    ranking,
    read,
    run,
    timed,
    variable,
)
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import sc_wasserstein as sw

TYPES = ["CD4_Mem", "Mono_Classical", "B_Mem", "CD8_Mem", "NK"]
DESIGN = {"sample_key": "sample", "condition_key": "status", "control": "control"}
FOUND = 0.1


def liu():
    """One sample of each donor: the one with most cells."""
    adata = read("liu2021")
    sizes = adata.obs.value_counts(["donor", "sample"]).reset_index()
    return adata[adata.obs["sample"].isin(sizes.drop_duplicates("donor")["sample"])].copy()


def patients():
    """The 30 severe cases, with up to 400 cells each."""
    adata = liu()
    obs = adata.obs[adata.obs["status"] == "Severe"].sample(frac=1, random_state=0)
    return adata[adata.obs_names.isin(obs.groupby("sample", observed=True).head(400).index)].copy()


def kang():
    adata = kang_donors()
    adata.obs["status"] = adata.obs["condition"]
    return named(adata)


def named(adata):
    adata.obs["sample"] = adata.obs["donor"].astype(str) + " " + adata.obs["status"].astype(str)
    return adata


def with_random_status(adata, seed, n_a_side=None):
    """Each batch's samples are cases and controls in turn. With `n_a_side`, only so many of one batch."""
    samples = adata.obs.drop_duplicates("sample").sample(frac=1, random_state=seed)
    if n_a_side:
        samples = samples[samples["batch"] == samples["batch"].iloc[0]].head(2 * n_a_side)
    turn = samples.groupby("batch", observed=True).cumcount()
    adata = adata[adata.obs["sample"].isin(samples["sample"])].copy()
    is_case = adata.obs["sample"].isin(samples.loc[turn % 2 == 1, "sample"])
    adata.obs["status"] = np.where(is_case, "case", "control")
    return adata


def with_random_pairs(adata, seed):
    """Each donor's untreated cells, split at random into two samples."""
    adata = adata[adata.obs["condition"] == "ctrl"].copy()
    adata.obs["status"] = np.random.default_rng(seed).choice(["case", "control"], adata.n_obs)
    return named(adata)


def hit(adata, cell_type):
    return ((adata.obs["status"] == "case") & (adata.obs["cell_type"] == cell_type)).to_numpy()


def without(adata, is_at_risk, kept):
    return adata[~is_at_risk | (np.random.default_rng(1).random(adata.n_obs) < kept)].copy()


def thinned(adata, cells, genes, kept):
    adata, entries = adata.copy(), sparse.coo_array(adata.X)
    chances = np.where(cells[entries.row] & genes[entries.col], kept, 1)
    entries.data = np.random.default_rng(1).binomial(entries.data.astype(int), chances).astype(np.float32)
    adata.X = sparse.csr_matrix(entries)
    return adata


def planted_genes(adata, cell_type):
    """Thirty of the type's hundred most abundant genes."""
    ranks = np.argsort(-np.asarray(adata[adata.obs["cell_type"] == cell_type].X.sum(axis=0)).ravel())
    return np.isin(np.arange(adata.n_vars), ranks[10:100:3])


def changed(adata, change, cell_type):
    if change == "depleted":
        return without(adata, hit(adata, cell_type), kept=0.25)
    if change == "shifted":
        return thinned(adata, hit(adata, cell_type), planted_genes(adata, cell_type), kept=0.4)
    return adata


def fitted(adata):
    sw.tl.singular_vectors(adata, batch_key="sample", dense=False)
    return adata


def components(adata, n):
    adata = logged(adata)
    return sc.pp.pca(adata[:, variable(adata)].X.toarray(), n_comps=n)


def batch_centred(table, samples):
    return table - table.groupby(samples["batch"], observed=True).transform("mean")


def log_ratios(adata, clusters, samples):
    logs = np.log1p(pd.crosstab(adata.obs["sample"].astype(str), np.asarray(clusters)))
    return batch_centred(logs.sub(logs.mean(axis=1), axis=0), samples)


def precision_by_status(distances, samples):
    """Mean average precision among the samples of other donors, with each status counting alike."""
    status, donor, scores = samples["status"].to_numpy(), samples["donor"].to_numpy(), []
    for own, others in enumerate(ranking(distances)):
        hits = status[others[donor[others] != donor[own]]] == status[own]
        scores.append((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())
    return pd.Series(scores).groupby(status).mean().mean()


def similarity():
    by_age = liu()
    by_age.obs["status"] = by_age.obs["age"]
    cohorts = {"Liu, disease": liu(), "Liu, age": by_age, "Kang": kang()}
    cohorts |= {"Sade-Feldman": read("sadefeldman2018"), "West Nile virus": read("spectre_wnv")}
    scores = {}
    for name, adata in cohorts.items():
        batch_key = "batch" if "batch" in adata.obs else None
        obs = adata.obs.astype(str)
        samples = (
            obs.assign(donor=obs.get("donor", obs["sample"]), batch=obs.get("batch", ""))
            .groupby("sample")
            .first()
        )
        if adata.n_vars < 20:
            values = points = adata.obsm["X_given"] = adata.to_df().to_numpy()
            sw.tl.compare_samples(adata, sample_key="sample", batch_key=batch_key, use_rep="X_given")
        else:
            logs = logged(adata)
            values, points = logs[:, variable(logs)].X.toarray(), components(adata, 30)
            sw.tl.compare_samples(fitted(adata), sample_key="sample", batch_key=batch_key)
        bulk = batch_centred(pd.DataFrame(values).groupby(obs["sample"].to_numpy()).mean(), samples)
        ratios = log_ratios(adata, KMeans(20, n_init=1, random_state=0).fit_predict(points), samples)
        distances = {
            "compare_samples": sw.get.samples(adata)[samples.index].obsp["wsv"],
            "mean expression": cdist(bulk, bulk, "cosine"),
            "log-ratios of clusters": cdist(ratios, ratios, "cosine"),
        }
        scores[name] = {
            method: precision_by_status(np.asarray(d), samples) for method, d in distances.items()
        }
    table = pd.DataFrame(scores)
    return table.assign(mean=table.mean(axis=1))


def by_clusters(adata):
    """Each cell's q-value from Harmony, Leiden, and Student's test of the clusters' log-ratios."""
    import harmonypy

    obs, graph = adata.obs.astype(str), sc.AnnData(obs=adata.obs[[]])
    scores = components(adata, 20).astype(np.float64)
    graph.obsm["X_harmony"] = harmonypy.run_harmony(scores, obs, "sample", verbose=False).Z_corr
    sc.pp.neighbors(graph, use_rep="X_harmony", metric="cosine", transformer="sklearn")
    sc.tl.leiden(graph, flavor="igraph", n_iterations=2)
    samples, clusters = obs.groupby("sample").first(), graph.obs["leiden"].cat.codes.to_numpy()
    ratios, is_case = log_ratios(adata, clusters, samples), samples["status"] == "case"
    return stats.false_discovery_control(stats.ttest_ind(ratios[is_case], ratios[~is_case]).pvalue)[clusters]


def q_values(adata, **options):
    """Each cell's, for abundance and for shift; from the learned states and from the true labels."""
    tests, adata = {}, fitted(adata)
    for states, groupby in (("learned", None), ("labels", "cell_type")):
        sw.tl.compare_samples(adata, **DESIGN, **options, groupby=groupby)
        tests |= {(test, states): adata.obs[f"wsv_{test}_q"].to_numpy() for test in ("abundance", "shift")}
    return tests


def shares_found(adata, cell_type, tests):
    is_type = (adata.obs["cell_type"] == cell_type).to_numpy()
    found = pd.DataFrame(tests) < FOUND
    return pd.DataFrame({"in the type": found[is_type].mean(), "elsewhere": found[~is_type].mean()})


def planted():
    cells, tables = patients(), {}
    for seed, cell_type in enumerate(2 * TYPES):
        for change in ("nothing", "depleted", "shifted"):
            adata = changed(with_random_status(cells, seed), change, cell_type)
            tests = q_values(adata, batch_key="batch")
            if change == "depleted":
                tests["abundance", "Harmony and Leiden"] = by_clusters(adata)
            tables[seed, change] = shares_found(adata, cell_type, tests)
    return pd.concat(tables).groupby(level=[1, 2, 3]).mean()


def hard_cases():
    """Three samples a side; and a type of 1% of the cells, among patients and in pairs."""

    def rare(adata, cell_type):
        is_type = (adata.obs["cell_type"] == cell_type).to_numpy()
        return without(adata, is_type, kept=0.01 * (~is_type).sum() / is_type.sum())

    severe, donors, tables = patients(), kang(), {}
    cases = [
        ("three a side", name, with_random_status(severe, seed, 3)) for seed, name in enumerate(2 * TYPES)
    ]
    for seed, name in enumerate(["Plasmablast", "Mono_Nonclassical", "Platelet"]):
        cases.append(("1%, 15 a side", name, rare(with_random_status(severe, seed), name)))
    for seed, name in enumerate(["B", "DC", "CD16+ Monocytes"]):
        cases.append(("1%, 8 pairs", name, rare(with_random_pairs(donors, seed), name)))
    for number, (case, cell_type, cells) in enumerate(cases):
        options = {"batch_key": "batch"} if "batch" in cells.obs else {"donor_key": "donor"}
        for change, test in (("depleted", "abundance"), ("shifted", "shift")):
            adata = changed(cells, change, cell_type)
            tables[number, case, change] = shares_found(adata, cell_type, q_values(adata, **options)).loc[
                test
            ]
    return pd.concat(tables).groupby(level=[1, 2, 3]).mean()


def by_deseq(adata):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    obs = adata.obs.astype(str)
    counts = adata.to_df().groupby(obs["sample"]).sum().astype(int)
    counts, samples = counts.loc[:, counts.sum() >= 10], obs.groupby("sample").first()
    fit = DeseqDataSet(counts=counts, metadata=samples, design="~batch + status", quiet=True, n_cpus=1)
    fit.deseq2()
    wald = DeseqStats(fit, contrast=["status", "case", "control"], quiet=True, n_cpus=1)
    wald.summary()
    return wald.results_df.rename(columns={"padj": "q_value"})


def genes():
    cells, rows = patients(), {}
    for seed, cell_type in enumerate(TYPES):
        adata = with_random_status(cells, seed)
        truth, adata = adata.var_names[planted_genes(adata, cell_type)], changed(adata, "shifted", cell_type)
        sw.tl.compare_samples(fitted(adata), **DESIGN, batch_key="batch", groupby="cell_type")
        ours = sw.get.gene_shifts(adata).set_index(["group", "gene"]).sort_index().loc[cell_type]
        rival = by_deseq(adata[adata.obs["cell_type"] == cell_type])
        for method, table in (("compare_samples", ours), ("PyDESeq2", rival)):
            is_true = table.index[table["q_value"] < FOUND].isin(truth)
            rows[seed, method] = {"true": is_true.sum(), "false": (~is_true).sum()}
    return pd.DataFrame(rows).T.groupby(level=1).mean()


def shuffled():
    """The share of p-values under 0.05, and of shuffles with any finding."""
    cells, tables = fitted(patients()), {}
    for case, n_a_side, n_shuffles in (("15 a side", None, 100), ("three a side", 3, 200)):
        rates = []
        for seed in range(n_shuffles):
            adata = with_random_status(cells, seed, n_a_side)
            sw.tl.compare_samples(adata, **DESIGN, batch_key="batch")
            states, table = sw.get.abundance(adata), sw.get.gene_shifts(adata).dropna()
            by_state = table.groupby("group", observed=True)["q_value"].min()
            rates.append(
                [
                    [adata.uns["wsv_samples"]["p_value"] < 0.05, np.nan],
                    [(states["p_value"].dropna() < 0.05).mean(), states["q_value"].min() < 0.05],
                    [(states["shift_p_value"].dropna() < 0.05).mean(), states["shift_q_value"].min() < 0.05],
                    [(table["p_value"] < 0.05).mean(), (by_state < 0.05).mean()],
                ]
            )
        tests = ["whole sample", "abundance", "shift", "genes of a state"]
        tables[case] = pd.DataFrame(np.mean(rates, axis=0), tests, ["p < 0.05", "any q < 0.05"])
    return pd.concat(tables)


def depth():
    """The share of cells with a finding, when the cases differ only in having fewer molecules."""
    cases = {"15 a side": (with_random_status(patients(), 0), {"batch_key": "batch"})}
    cases["8 pairs"] = with_random_pairs(kang(), 0), {"donor_key": "donor"}
    rows = {}
    for case, (cells, options) in cases.items():
        for kept in (0.5, 0.25):
            is_case = (cells.obs["status"] == "case").to_numpy()
            adata = thinned(cells, is_case, np.ones(cells.n_vars, dtype=bool), kept)
            rows[case, kept] = (pd.DataFrame(q_values(adata, **options)) < FOUND).mean()
    return pd.DataFrame(rows).T


def large_cohort():
    """100,000 cells in 200 samples, each drawn from one of Kang's with a fifth of the molecules lost."""
    warnings.simplefilter("ignore")
    cells, rng = kang(), np.random.default_rng(0)
    sources = list(cells.obs.groupby("sample").indices.values())
    adata = cells[np.concatenate([rng.choice(sources[number % 16], 500) for number in range(200)])]
    adata = thinned(adata, np.ones(adata.n_obs, dtype=bool), np.ones(adata.n_vars, dtype=bool), 0.8)
    adata.obs_names_make_unique()
    adata.obs["sample"] = pd.Categorical(np.arange(200).repeat(500))
    adata.obs["batch"] = pd.Categorical(np.arange(10).repeat(10_000))
    fit = timed(fitted, adata)
    comparison = timed(sw.tl.compare_samples, adata, **DESIGN | {"control": "ctrl"}, batch_key="batch")
    return {"fit (s)": fit, "comparison (s)": comparison, "peak of both (GB)": peak_gigabytes()}


def scale():
    return pd.DataFrame([in_fresh_process(large_cohort)])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run(similarity, planted, hard_cases, genes, shuffled, depth, scale)
