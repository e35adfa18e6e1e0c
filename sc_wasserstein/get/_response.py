"""Each gene's predicted change."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._report import warn
from .._store.response import response_table

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def response(
    predicted: AnnData, *, groupby: str | None = None, level: float = 0.9, gene_symbols: str | None = None
) -> pd.DataFrame:
    """Each gene's predicted change, with an interval for what an experiment would measure.

    Use this to find the genes that respond. Do not run `sc.tl.rank_genes_groups` on predicted cells: they
    are not independent samples, so its p-values mean nothing. The intervals cover sampling, with as many
    later cells as there are rows, and how much groups differ. One reference cannot show the latter, so it
    is then taken to be as in typical studies. With each further reference, more of it is measured.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`. A subset gives the response of its rows, in its genes.
    groupby
        A column of `predicted.obs`, such as cell types, to give each label's response. It may have been added
        after the prediction. Rows without a label are left out.
    level
        The share of genes whose interval should hold the measured change.
    gene_symbols
        The column of `.var` that names the genes, in place of `.var_names`.

    Returns
    -------
    DataFrame
        A row for each `group`, `state`, label of `groupby` and `gene`, with the `change` in the gene's mean
        since the baseline, and its interval from `low` to `high`. Counts are log-normalised, to one depth
        for all labels, and all else is in the input's units.
    """
    table = response_table(predicted, level, gene_symbols, groupby)
    if (table["low"].isna() & table["change"].notna()).any():
        warn(
            "Release 0.2 stored no intervals with fewer than three references, so low and high are NaN. "
            "Run sw.tl.parallel_trends again to get them."
        )
    return table
