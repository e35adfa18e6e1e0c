"""Turn each study's published files into a prepared file's layout and labels."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData, OldFormatWarning, concat, read_h5ad

if TYPE_CHECKING:
    from pathlib import Path

# The prepared files carry the names of Seurat's tutorials, which differ between the two studies.
SHORT_NAMES = {
    "B cells": "B",
    "CD4 T cells": "CD4 T",
    "CD8 T cells": "CD8 T",
    "Dendritic cells": "DC",
    "NK cells": "NK",
}
PBMC_NAMES = SHORT_NAMES | {
    "CD14+ Monocytes": "CD14+ Mono",
    "FCGR3A+ Monocytes": "FCGR3A+ Mono",
    "Megakaryocytes": "Platelet",
}
KANG_NAMES = SHORT_NAMES | {
    "CD14+ Monocytes": "CD14 Mono",
    "FCGR3A+ Monocytes": "CD16 Mono",
    "Megakaryocytes": "Mk",
}

STUMPF_HOURS = (0, 24, 48, 72, 96, 120, 168)
ARRAY_SIDE = 96
LOADING_CONTROLS = ["Actb", "Gapdh"]
LARGEST_CONTROL_CT = 15
LARGEST_DETECTED_CT = 28


def pbmc3k(counts_file: Path, labels_file: Path) -> AnnData:
    """The counts of the labelled cells, on the genes that the labelling began from."""
    counts, labelled = _read_published(counts_file), _read_published(labels_file)
    counts.var_names_make_unique()
    detected = np.ravel((counts.X > 0).sum(axis=0))
    adata = counts[labelled.obs_names, detected >= 3].copy()
    adata.obs["cell_type"] = labelled.obs["louvain"].cat.rename_categories(PBMC_NAMES)
    adata.obsm["X_umap"] = labelled.obsm["X_umap"]
    return adata


def kang2018(file: Path) -> AnnData:
    adata = _read_published(file)
    adata.obs["condition"] = adata.obs["label"]
    adata.obs["cell_type"] = adata.obs["cell_type"].astype("category").cat.rename_categories(KANG_NAMES)
    adata.obs["donor"] = adata.obs["replicate"].str.removeprefix("patient_")
    return adata


def stumpf2017(*files: Path) -> AnnData:
    """Log2 expression from the Ct values of one qPCR array for each of `STUMPF_HOURS`."""
    adata = concat([_read_array(file, hours) for file, hours in zip(files, STUMPF_HOURS, strict=True)])
    detected = adata.layers["ct"] <= LARGEST_DETECTED_CT
    adata.X = np.where(detected, adata.X - adata.X[detected].min(), 0)

    totals = pd.Series(adata.X.sum(axis=1), index=adata.obs_names)
    by_time = totals.groupby(adata.obs["time"])
    lower, upper = (by_time.transform("quantile", q) for q in (0.25, 0.75))
    reach = 2 * (upper - lower)
    return adata[totals.between(lower - reach, upper + reach).to_numpy()].copy()


def _read_array(file: Path, hours: int) -> AnnData:
    # Some files end in an empty row or column.
    ct = pd.read_csv(file, sep="\t", index_col=0).iloc[:ARRAY_SIDE, :ARRAY_SIDE].T
    ct = ct[(ct[LOADING_CONTROLS] <= LARGEST_CONTROL_CT).all(axis=1)]
    control = ct[LOADING_CONTROLS].mean(axis=1).median()
    obs = pd.DataFrame(
        {"cell_line": np.where(ct.index.str.startswith("R1"), "R1", "E14"), "time": hours},
        index=ct.index.str.replace(" ", "_"),
    )
    values = ct.to_numpy(dtype=float)
    var = pd.DataFrame(index=ct.columns.rename(None))
    return AnnData(control - values, obs=obs, var=var, layers={"ct": values})


def _read_published(file: Path) -> AnnData:
    with warnings.catch_warnings():
        # Some of these files predate anndata 0.7, which is nothing that a user can mend.
        warnings.simplefilter("ignore", OldFormatWarning)
        warnings.filterwarnings("ignore", "Moving element", FutureWarning)
        return read_h5ad(file)
