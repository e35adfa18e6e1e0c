"""Read each cell's batch from one or more columns of `.obs`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from ..matching.batches import Batches
from .annotation import read_column, read_labels

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData

#: A column of numbers may hold this many different ones before it is taken for a measurement.
FEW_NUMBERS = 20


def as_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """One name, several or none."""
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def numbered(labels: pd.Categorical) -> Batches:
    return Batches(labels.codes.astype(int), len(labels.categories))


def read_batches(adata: AnnData, keys: tuple[str, ...]) -> pd.Categorical | None:
    """Each cell's combination of labels in these columns, or `None` if all cells have the same."""
    columns = [read_labels(adata, key) for key in keys]
    for key, labels in zip(keys, columns, strict=True):
        require_discrete(read_column(adata.obs, key))
        if n_missing := labels.isna().sum():
            raise ValueError(
                f"{n_missing:,} cells have no batch in .obs[{key!r}]. Give them a label, or remove them."
            )
    if all(labels.nunique() < 2 for labels in columns):
        return None
    numbers = np.column_stack([labels.cat.codes for labels in columns])
    _, firsts, codes = np.unique(numbers, axis=0, return_index=True, return_inverse=True)
    if len(firsts) > max(adata.n_obs // 3, 2):
        raise ValueError(
            f"batch_key={list(keys)} makes {len(firsts):,} batches of {adata.n_obs:,} cells, too small to "
            "match. Pass a column that names donors or runs."
        )
    names = pd.Index([", ".join(str(labels.iloc[first]) for labels in columns) for first in firsts])
    return pd.Categorical.from_codes(codes.ravel(), make_index_unique(names))


def require_discrete(column: pd.Series) -> None:
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= FEW_NUMBERS:
        return
    sizes = column.value_counts()
    if (sizes.index % 1 != 0).any() or (sizes == 1).mean() > 0.05:
        raise ValueError(
            f".obs[{column.name!r}] looks like a measurement, and would make {len(sizes):,} groups. Pass a "
            "column that names donors, runs or types; or if it does, convert it with .astype('category')."
        )
