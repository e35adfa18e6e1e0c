"""What `tl.gene_modules` stores."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np
import pandas as pd

from .._read.annotation import read_table
from ..metric.modules import Scorer
from .units import UnitsRecord, write_units
from .versions import FORMAT_VERSION, up_to_date

if TYPE_CHECKING:
    from anndata import AnnData

    from .._units import Units
    from .keys import Keys


class ModulesRecord(TypedDict):
    """`.uns["wsv_modules"]`. Format 1 had none."""

    format_version: int
    resolution: float
    min_genes: int
    #: Of the expression that was scored.
    units: UnitsRecord
    #: By the name of each module.
    support: dict[str, float]
    #: For each gene in a module, its name and what scores new cells: see `Scorer`. Format 2 had none.
    scorer: NotRequired[dict[str, np.ndarray]]


def modules_record(
    scorer: Scorer, genes: pd.Index, support: np.ndarray, units: Units, resolution: float, min_genes: int
) -> ModulesRecord:
    return ModulesRecord(
        format_version=FORMAT_VERSION,
        resolution=resolution,
        min_genes=min_genes,
        units=write_units(units),
        support={f"M{number}": value for number, value in enumerate(support.tolist())},
        scorer={
            "genes": genes.to_numpy(dtype=object),
            "modules": scorer.modules,
            "weights": scorer.weights,
            "mean": scorer.mean,
            "spread": scorer.spread,
        },
    )


def write_modules(
    adata: AnnData, keys: Keys, record: ModulesRecord, numbers: np.ndarray, scores: np.ndarray
) -> None:
    """Replace any earlier modules. `numbers` has each gene's module, or −1."""
    names = pd.Index([f"M{number}" for number in range(scores.shape[1])], dtype=str)
    table = pd.DataFrame(scores, index=adata.obs_names, columns=names)
    drop_modules(adata, keys)
    adata.uns[keys.modules] = record
    adata.var[keys.module] = pd.Categorical.from_codes(numbers, table.columns)
    adata.obsm[keys.module_scores] = table
    # scanpy's plots find colours in .obs, not in .obsm.
    adata.obs = pd.concat([adata.obs, table.add_prefix(keys.prefix)], axis=1)


def drop_modules(adata: AnnData, keys: Keys) -> None:
    """Remove every slot that holds modules."""
    obs, var = read_table(adata.obs), read_table(adata.var)
    scores = obs.filter(regex=rf"^{re.escape(keys.name)}_M\d+$").columns
    stale = (keys.modules, f"{keys.module}_colors")
    # On a view, this makes the copy that the rest is taken from.
    adata.uns = {key: value for key, value in adata.uns.items() if key not in stale}
    adata.obs, adata.var = obs.drop(columns=scores), var.drop(columns=keys.module, errors="ignore")
    adata.obsm.pop(keys.module_scores, None)


def read_modules(adata: AnnData, keys: Keys) -> ModulesRecord | None:
    """The record of the modules, which format 1 lacks."""
    return up_to_date(adata.uns[keys.modules], keys.modules, {}) if keys.modules in adata.uns else None


def read_support(adata: AnnData, keys: Keys) -> dict[str, float]:
    """Each module's support, by name."""
    record = read_modules(adata, keys)
    return {} if record is None else dict(record["support"])


def read_scorer(record: ModulesRecord) -> tuple[np.ndarray, Scorer]:
    """The names of the modules' genes, and what scores them."""
    stored = record["scorer"]
    return stored["genes"], Scorer(stored["modules"], stored["weights"], stored["mean"], stored["spread"])
