"""Simulated cohorts in which it is known what the condition does."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

TYPES = np.array(["A", "B", "C", "D", "rare"])
N_GENES = 120
#: Each type has twelve markers. These genes are none of them.
SHIFTED = [f"g{number}" for number in range(100, 112)]
DESIGN = {"sample_key": "sample", "condition_key": "status", "control": "healthy"}


def samples_of(n_samples=12, *, paired=False, n_cells=150):
    """A row for each sample. Odd ones are ill, and each run holds both conditions."""
    number = np.arange(n_samples)
    columns = {
        "status": np.where(number % 2, "ill", "healthy"),
        "donor": [f"d{donor}" for donor in (number // 2 if paired else number)],
        "run": [f"r{run}" for run in number // 2 % 2],
        "age": 20.5 + 3 * number,
        "n": n_cells,
    }
    return pd.DataFrame(columns, index=pd.Index([f"s{sample}" for sample in number], name="sample"))


def cohort(samples=None, *, mass=None, shift=None, donor_sd=0.1, depth=1, seed=0):
    """Counts. In the ill, the types in `mass` are so many times as common, and in those of `shift` the
    `SHIFTED` genes change so many fold. A column `dose` scales both. `X_true` holds noisy coordinates.
    """
    samples, rng = samples_of() if samples is None else samples, np.random.default_rng(seed)
    markers = 2.2 * (np.arange(N_GENES) // 12 == np.arange(len(TYPES))[:, None])
    baseline = rng.normal(0.3, 0.4, N_GENES) + markers
    genes = pd.Index([f"g{number}" for number in range(N_GENES)])
    growth, change = (np.log([(folds or {}).get(name, 1) for name in TYPES]) for folds in (mass, shift))
    donors = {
        name: (rng.normal(0, donor_sd, N_GENES), rng.normal(0, 2 * donor_sd, len(TYPES)))
        for name in samples["donor"].unique()
    }
    blocks, labels = [], []
    for _, sample in samples.iterrows():
        is_ill, (offset, mix) = sample["status"] == "ill", donors[sample["donor"]]
        dose = is_ill * sample.get("dose", 1)
        shares = np.array([0.3, 0.25, 0.22, 0.2, 0.03]) * np.exp(mix + dose * growth)
        kinds = rng.choice(len(TYPES), sample["n"], p=shares / shares.sum())
        logs = baseline[kinds] + offset + rng.normal(0, 0.03, N_GENES)
        logs += dose * np.outer(change[kinds], genes.isin(SHIFTED))
        blocks.append(rng.poisson(np.exp(logs) * (depth if is_ill else 1)))
        labels.append(TYPES[kinds])
    obs = samples.reset_index().iloc[np.arange(len(samples)).repeat(samples["n"])].drop(columns="n")
    obs = obs.assign(type=np.concatenate(labels)).set_axis([f"c{number}" for number in range(len(obs))])
    counts = np.vstack(blocks)
    logs = np.log1p(counts) - np.log1p(counts).mean(axis=0)
    points = logs @ np.linalg.eigh(logs.T @ logs)[1][:, -10:]
    return AnnData(
        sparse.csr_matrix(counts, dtype=np.float32), obs, pd.DataFrame(index=genes), obsm={"X_true": points}
    )


def found(adata, column):
    """For each type, the share of its cells with q < 0.05."""
    return (adata.obs[f"wsv_{column}_q"] < 0.05).groupby(adata.obs["type"], observed=True).mean()
