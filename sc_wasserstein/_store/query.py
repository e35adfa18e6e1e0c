"""Read new cells in the genes of a stored result, and say what is amiss with their names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._read.annotation import gene_names
from .._read.gene_names import positions_by_any_spelling
from .._read.matrix import read_expression
from .._report import warn
from ..metric.mapping.query import Query

if TYPE_CHECKING:
    from anndata import AnnData

    from .._units import StatedUnits
    from .._workers import Workers
    from ..metric.mapping.reference import Reference
    from .distances import Stored

#: Two objects name their genes alike if they share this part of the shorter list, and this many in use.
LEAST_SHARE, LEAST_GENES = 0.2, 10
#: Numbers name the same genes in two objects if the genes' levels have this rank correlation.
LEAST_AGREEMENT = 0.25


def read_query(
    adata: AnnData,
    stored: Stored,
    reference: Reference,
    layer: str | None,
    units: StatedUnits | None,
    gene_symbols: str | None,
    workers: Workers,
) -> tuple[Query, np.ndarray]:
    """The new cells, and for each gene that the fit saw its position in `adata`, or −1 if not measured."""
    in_reference = gene_symbols if gene_symbols in stored.adata.var.columns else None
    in_query = None if in_reference and gene_symbols not in adata.var.columns else gene_symbols
    names, own_names = stored.model_genes(in_reference), gene_names(adata, in_query)
    located, model = positions_by_any_spelling(names, own_names), reference.geometry.model
    is_too_few = (located[model.genes] >= 0).sum() < min(LEAST_GENES, len(model.genes) / 2)
    if is_too_few or (located >= 0).sum() < LEAST_SHARE * min(len(names), len(own_names)):
        raise ValueError(
            f"The new cells have {(located >= 0).sum():,} of the reference's {len(names):,} genes. It has "
            f"names such as {list(names[located < 0][:3])}, and they have {list(own_names[:3])}. Name the "
            "genes alike, or pass the column of .var that does as gene_symbols."
        )

    is_needed = np.isin(np.arange(adata.n_vars), located[model.genes])
    expression = read_expression(adata, layer, units=units, features=is_needed)
    query = Query.read(expression, model, reference.examples, located, workers)
    if own_names.str.fullmatch(r"\d+").all() and query.agreement < LEAST_AGREEMENT:
        raise ValueError(
            "The genes are named by numbers, and their levels show that those are other genes in the "
            "reference. Pass the column of .var that holds their real names as gene_symbols."
        )
    if len(missing := names[model.genes][~query.is_measured[model.genes]]):
        warn(
            f"{len(missing):,} of the reference's {len(model.genes):,} genes are missing or zero throughout, "
            f"such as {list(missing[:3])}. The rest are used."
        )
    if n_empty := adata.n_obs - len(query.rows):
        warn(f"{n_empty:,} cells express none of the reference's genes, or look empty, and are not mapped.")
    return query, np.where(query.is_measured, located, -1)
