"""Read `.obs` and `.var`, and look up what the user named there."""

from __future__ import annotations

from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._expression import checked_mask

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData

#: An error lists every choice up to this many, and beyond that the closest.
MOST_LISTED = 30


def require_one_modality(adata: Any) -> None:
    """Refuse a MuData, which has the slots of an AnnData but leaves them empty."""
    if modalities := list(getattr(adata, "mod", ())):
        raise TypeError(
            f"This is a MuData. Pass one modality, such as mdata[{modalities[0]!r}], of {modalities}. "
            "mdata.push_obs() gives the modalities any columns that only mdata.obs has."
        )


def read_column(table: Any, key: str) -> pd.Series:
    """A column of `.obs` or `.var`, in memory even if the table is lazy."""
    return read_table(table[[key]])[key]


def read_table(table: Any) -> pd.DataFrame:
    """`.obs` or `.var`, in memory even if it is lazy."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def read_labels(adata: AnnData, key: str) -> pd.Series:
    """A column of `.obs` as categories, without those that no cell has."""
    require_one_modality(adata)
    require(key, adata.obs.columns, ".obs column")
    return read_column(adata.obs, key).astype("category").cat.remove_unused_categories()


def gene_names(adata: AnnData, gene_symbols: str | None) -> pd.Index:
    """What the user calls the genes: `.var_names`, or a column of symbols, which may repeat.

    A gene without a symbol keeps its name.
    """
    if gene_symbols is None:
        return adata.var_names
    require(gene_symbols, adata.var.columns, ".var column")
    symbols = read_column(adata.var, gene_symbols).to_numpy(dtype=object, na_value="")
    return pd.Index(np.where(symbols == "", adata.var_names, symbols)).astype(str)


def read_gene_mask(adata: AnnData, mask: Any) -> np.ndarray:
    """Booleans for the genes, from an array of them or the name of a `.var` column."""
    if isinstance(mask, str):
        require(mask, adata.var.columns, ".var column")
        mask = read_column(adata.var, mask)
    return checked_mask(mask, adata.n_vars, "mask_var")


def read_highly_variable(adata: AnnData) -> np.ndarray:
    """The genes that scanpy marked, if it did. A concatenation leaves some without a mark."""
    if "highly_variable" not in adata.var.columns:
        return np.zeros(adata.n_vars, dtype=bool)
    return read_column(adata.var, "highly_variable").astype(str).isin(["True", "1", "1.0"]).to_numpy()


def as_list(labels: Any) -> list[Any]:
    """One label, or several."""
    return list(labels) if pd.api.types.is_list_like(labels) else [labels]


def locate(names: str | Iterable[str], index: pd.Index, kind: str) -> np.ndarray:
    """The positions of `names` in `index`, in their order. A repeated name gives each of its positions."""
    wanted = as_list(names)
    positions, unknown = index.get_indexer_non_unique(wanted)
    if len(unknown):
        require(wanted[unknown[0]], index, kind)
    return positions


def require(name: Any, options: Iterable[Any], kind: str) -> None:
    """Refuse a name that is not among `options`, and say what is."""
    options = list(options)
    if name in options:
        return
    heading, shown = "Available", options
    if len(options) > MOST_LISTED:
        alike = _alike(name, options)
        heading = f"Closest of {len(options):,}" if alike else f"The first of {len(options):,}"
        shown = (alike or options)[:5]
    listed = ", ".join(repr(o.item() if isinstance(o, np.generic) else o) for o in shown) or "none"
    raise ValueError(f"There is no {kind} {name!r}. {heading}: {listed}.")


def _alike(name: Any, options: list[Any]) -> list[Any]:
    """The options that are spelt nearly as `name` is, in either case, and then those that contain it."""
    wanted, by_text = str(name).casefold(), {str(option).casefold(): option for option in options}
    texts = [*get_close_matches(wanted, by_text, 5), *(text for text in by_text if wanted in text)]
    return [by_text[text] for text in dict.fromkeys(texts)]
