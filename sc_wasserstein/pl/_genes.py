"""Which genes to show, and what to call and colour their modules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._colours import module_colours, own_colours

if TYPE_CHECKING:
    from .._store.distances import Stored


def clearest_genes(stored: Stored, n_genes: int) -> np.ndarray:
    """The positions of up to `n_genes` genes that have distances, the one with the most signal first."""
    if n_genes < 2:
        raise ValueError(f"n_genes must be at least 2, not {n_genes}.")
    genes = stored.genes(None)
    return genes[np.argsort(-stored.signal[genes], kind="stable")[:n_genes]]


def module_titles(stored: Stored, names: pd.Index, n_genes: int) -> dict[Any, str]:
    """For each module, its name and the `names` of its clearest genes."""
    by_signal = np.argsort(-stored.signal, kind="stable")
    members = pd.Series(names[by_signal]).groupby(stored.modules().array[by_signal], observed=True)
    return {module: f"{module}: {', '.join(genes.head(n_genes))}" for module, genes in members}


def coloured_modules(stored: Stored, genes: np.ndarray) -> tuple[pd.Categorical, dict[Any, str]]:
    """The modules of the genes at these positions, and their colours: the object's if it has them."""
    if stored.keys.module not in stored.adata.var:
        return pd.Categorical([None] * len(genes)), {}
    modules = stored.modules().astype("category").array
    colours = module_colours(modules.categories)
    colours.update(zip(modules.categories, own_colours(stored.adata, stored.keys.module), strict=False))
    shown = modules[genes].remove_unused_categories()
    return shown, {module: colours[module] for module in shown.categories}
