"""Treatment effects with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._read.annotation import gene_names
from .._store.effects import read_effect
from .._store.stored_prediction import StoredPrediction
from ._colours import BLUE, GREY
from ._intervals import draw_intervals
from ._labels import name_columns
from ._style import axes, finish, legend, literal, title

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

    from .._store.effects import EffectRecord


def gene_effects(
    result: AnnData,
    *,
    state: Any = None,
    n_genes: int = 15,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the genes whose intervals lie farthest from no effect. Being chosen so, they look too certain.

    Parameters
    ----------
    result
        A result of `sw.tl.treatment_effect`.
    state
        The treated state; by default the last.
    n_genes
        Number of genes.
    gene_symbols
        The column of `.var` that names the genes; by default they are named as in the table of effects.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    record, stored = read_effect(result), StoredPrediction.read(result)
    state, level = stored.state(state), record["params"]["level"]
    table = record["genes"][(record["genes"]["state"] == state) & (record["genes"]["effect"] != 0)]
    table = table.loc[np.maximum(table["low"], -table["high"]).nlargest(n_genes).index]
    if gene_symbols is not None:
        stored_names = gene_names(result, record["params"].get("gene_symbols"))
        symbols = dict(zip(stored_names, gene_names(result, gene_symbols), strict=True))
        table = table.assign(gene=[symbols.get(name, name) for name in table["gene"]])
    significant = f"q < {1 - level:.2g}"
    table = table.assign(verdict=np.where(table["q_value"] < 1 - level, significant, "not significant"))
    ax = draw_intervals(ax, table, "effect", {significant: BLUE, "not significant": GREY})
    ax.set_xlabel(f"observed − counterfactual\n{_describe_interval(record)}")
    title(ax, stored.title(state))
    return finish(ax, show)


def population_effects(result: AnnData, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Show how far the observed population is from the counterfactual one, before and under treatment.

    Parameters
    ----------
    result
        A result of `sw.tl.treatment_effect`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    record, stored = read_effect(result), StoredPrediction.read(result)
    table = record["populations"]
    ax = axes(ax, height=2.5)
    ax.axhline(0, color="black", linewidth=0.6)
    for period, label, colour in (("pre", "before treatment", GREY), ("post", "treated", BLUE)):
        if len(rows := np.flatnonzero(table["period"] == period)):
            part = table.iloc[rows]
            ax.vlines(rows, part["low"], part["high"], color=colour, linewidth=1.2)
            ax.scatter(rows, part["energy_distance"], s=16, color=colour, label=label, zorder=3)
    name_columns(ax, table["state"], share_of_width=1)
    ax.set_xlabel(literal(stored.condition_key))
    ax.set_ylabel(f"energy distance\n{_describe_interval(record)}")
    legend(ax)
    title(ax, f"{stored.group} against its counterfactual")
    return finish(ax, show)


def _describe_interval(record: EffectRecord) -> str:
    return f"({record['params']['level']:.0%} interval over {record['independent']})"
