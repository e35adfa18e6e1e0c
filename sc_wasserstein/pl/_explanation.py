"""A transport plan as ribbons from the genes that give to the genes that receive."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ._genes import UNASSIGNED, module_colours
from ._labels import label_edge
from ._style import axes, finish, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The width of a node, and the height of all the gaps between nodes, as fractions of the axes.
NODE, GAPS = 0.035, 0.15


def explanation(
    table: pd.DataFrame, *, n: int = 12, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Show which genes or modules give mass (left) and which receive it (right).

    A ribbon is as wide as its share of the distance, and has the colour of the module that it leaves.

    Parameters
    ----------
    table
        A result of `sw.tl.explain_distance`.
    n
        The most genes or modules to name on each side. The rest, and any under 1%, are pooled.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    if not {"source", "target", "share"} <= set(getattr(table, "columns", ())):
        raise ValueError("Pass the table that sw.tl.explain_distance returns.")
    if not table["share"].sum() > 0:
        raise ValueError("The two profiles are the same, so no mass moves and there is nothing to draw.")
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}.")
    (sources, leaves), (targets, enters) = (_nodes(table, end, n) for end in ("source", "target"))
    flows = np.zeros((len(sources), len(targets)))
    np.add.at(flows, (leaves, enters), table["share"] / table["share"].sum() * (1 - GAPS))

    ax = axes(ax, 6, 4.8)
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], frame_on=False)
    starts, ends = _draw_nodes(ax, 0, sources, flows), _draw_nodes(ax, 1, targets, flows.T).T
    x = np.linspace(0, 1, 50)
    for source, target in np.argwhere(flows)[::-1]:  # the pooled ones first, to lie beneath
        top = starts[source, target] + (ends[source, target] - starts[source, target]) * x**2 * (3 - 2 * x)
        band = (NODE + (1 - 2 * NODE) * x, top - flows[source, target], top)
        ax.fill_between(*band, color=sources["colour"].iloc[source], alpha=0.4, linewidth=0)
    ax.set_title(literal(f"from {table.attrs.get('source', 'the source')}"), loc="left", size="medium")
    ax.set_title(literal(f"to {table.attrs.get('target', 'the target')}"), loc="right", size="medium")
    return finish(ax, show)


def _nodes(table: pd.DataFrame, end: str, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    """One side's nodes with their `label` and `colour`, the largest first; and the node of each move."""
    shares = table.groupby(end, observed=True)["share"].sum().sort_values(ascending=False, kind="stable")
    named = shares[(shares >= min(0.01, shares.max()))].head(n)
    labels = [f"{name} ({share:.0%})" for name, share in named.items()]
    colours = _colours(table, end).groupby(table[end], observed=True).first()[named.index].tolist()
    if len(rest := shares.iloc[len(named) :]):
        share = f"{rest.sum():.0%}" if rest.sum() >= 0.01 else "<1%"
        labels.append(f"{len(rest):,} more ({share})")
        colours.append(UNASSIGNED)
    # A move that is not named has position −1, which is the pool.
    return pd.DataFrame({"label": labels, "colour": colours}), named.index.get_indexer(table[end])


def _colours(table: pd.DataFrame, end: str) -> pd.Series:
    """The colour of each move at one end: its module's, or without modules one for the whole side."""
    modules = table.filter(["source_module", "target_module"])
    if modules.empty and table[end].astype(str).str.fullmatch(r"M\d+|none").all():
        modules = table[["source", "target"]].add_suffix("_module")
    if modules.empty:
        return pd.Series("#0072b2" if end == "source" else "#d55e00", index=table.index)
    colours = module_colours(sorted(set(modules.to_numpy().flat) - {"none"})) | {"none": "#888888"}
    return modules[f"{end}_module"].map(colours)


def _draw_nodes(ax: Axes, side: int, nodes: pd.DataFrame, flows: np.ndarray) -> np.ndarray:
    """Stack a node for each row of `flows`, and return where each flow's upper edge meets it."""
    gaps = np.linspace(0, GAPS, len(nodes)) if len(nodes) > 1 else np.array([GAPS / 2])
    edges = 1 - gaps[:, None] - (flows.cumsum().reshape(flows.shape) - flows)
    tops, heights = edges[:, 0], flows.sum(axis=1)
    ax.bar(side * (1 - NODE), heights, NODE, tops - heights, align="edge", color=list(nodes["colour"]))
    label_edge(ax, side, tops - heights / 2, list(nodes["label"]))
    return edges
