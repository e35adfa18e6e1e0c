"""The one place that reads and checks a user's expression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset

from .._expression import Expression
from .._report import logger
from .annotation import read_column, require, require_one_modality

if TYPE_CHECKING:
    from anndata import AnnData

    from .._units import StatedUnits, Units


#: The columns of `.var` in which 10x Genomics' readers, and others after them, say what each feature is.
FEATURE_COLUMNS = ("feature_types", "feature_type")
GENE_EXPRESSION = ("gene expression", "gex", "rna")
PROTEINS = ("antibody capture", "adt", "protein")
#: The columns of `.obs` in which scanpy and Seurat keep each cell's sum over all genes.
TOTAL_COLUMNS = ("total_counts", "n_counts", "nCount_RNA", "nUMI")


def read_expression(
    adata: AnnData,
    layer: str | None,
    *,
    rows: np.ndarray | None = None,
    units: StatedUnits | Units | None = None,
    signed: bool = False,
    features: np.ndarray | None = None,
) -> Expression:
    """Check `.X` or a layer, decide its units, and return it for reading in blocks.

    Only `rows` (ascending positions; by default all) are read. `units` are the user's word or a stored
    record. `signed` admits any negative values, which distances do not. `features` marks columns to read
    even if they are not genes.
    """
    require_one_modality(adata)
    slot = ".X" if layer is None else f".layers[{layer!r}]"
    if layer is not None:
        require(layer, _layers(adata), "layer")
    source = adata.X if layer is None else adata.layers[layer]
    if source is None:
        raise ValueError(f"There is no expression in .X. {_other_sources(adata, layer)}")
    if 0 in adata.shape:
        raise ValueError(f"The object has {adata.n_obs} cells and {adata.n_vars} genes. Check your filters.")
    if isinstance(source, CSCDataset):  # stored by gene, so every block of cells would read it whole
        source = source.to_memory()
    expression = Expression.scan(
        source,
        rows,
        is_gene=read_genes(adata) if features is None else read_genes(adata) | features,
        stated=units,
        recorded_base=adata.uns.get("log1p", {}).get("base") if layer is None else None,
    )
    if expression.not_finite.any():
        raise ValueError(
            f"{expression.not_finite.sum()} cells have NaN or infinite values in {slot}. "
            "Remove those cells or genes, or replace the values."
        )
    if not signed and expression.looks_scaled:
        raise ValueError(
            f"{expression.negative.sum()} cells have negative values in {slot}, which looks scaled. "
            f"{_other_sources(adata, layer)} For a panel of proteins that was centred on purpose, "
            "pass units='measurements'."
        )
    decided = expression.units  # input that contradicts itself is refused here
    logger.info("Reading %s as %s.", slot, decided)
    return expression


def read_outside(adata: AnnData, expression: Expression) -> np.ndarray:
    """For raw counts, each cell's molecules in genes that the object no longer holds, if `.obs` tells."""
    units = expression.units
    for key in TOTAL_COLUMNS if units.is_discrete and units.molecule == 1 else ():
        if key in adata.obs.columns:
            totals = pd.to_numeric(read_column(adata.obs, key).to_numpy(object), errors="coerce")
            outside = totals[expression.source_rows].astype(np.float64) - expression.totals
            if (outside > -0.5).all() and (outside > 0.5).any():  # else they are not of these counts
                return outside.clip(0)
    return np.zeros(expression.shape[0])


def read_genes(adata: AnnData) -> np.ndarray:
    """Which features are gene expression. All are, unless `.var` calls only some so."""
    is_gene = _is_of_kind(adata, GENE_EXPRESSION)
    return is_gene if is_gene.any() else ~is_gene


def read_proteins(adata: AnnData) -> np.ndarray:
    """Which features `.var` calls antibodies."""
    return _is_of_kind(adata, PROTEINS)


def _is_of_kind(adata: AnnData, names: tuple[str, ...]) -> np.ndarray:
    """Which features `.var` calls by one of these names."""
    for key in FEATURE_COLUMNS:
        if key in adata.var.columns:
            kinds = read_column(adata.var, key).astype(str).str.lower().str.replace("_", " ")
            if (is_named := kinds.isin(names).to_numpy()).any():
                return is_named
    return np.zeros(adata.n_vars, dtype=bool)


def _layers(adata: AnnData) -> list[str]:
    return [name for name in adata.layers if name is not None]


def _other_sources(adata: AnnData, layer: str | None) -> str:
    ways = [f"layer={name!r}" for name in _layers(adata) if name != layer]
    if adata.raw is not None:
        ways.append("adata.raw.to_adata()")
    return "Pass counts or log-normalised values" + (f": try {' or '.join(ways)}." if ways else ".")
