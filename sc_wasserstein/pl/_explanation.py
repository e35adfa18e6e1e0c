"""A transport plan as ribbons from the genes that give to the genes that receive."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ._colours import BLUE, MINOR, ORANGE, module_colours
from ._labels import label_edge
from ._style import axes, finish, font_size, title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The width of a node, and the height of all the gaps between nodes, as fractions of the axes.
NODE, GAPS = 0.06, 0.15


def explanation(
    table: pd.DataFrame, *, n: int = 12, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Show the genes or modules that give the most (left) and that receive the most (right).

    A bar is as tall as its gene's share of the distance, and has the colour of its module. Beside the
    name stands the gene's change in expression, by which the genes are not ranked. Ribbons join the genes
    that are shown, so the bare part of a bar is its exchange with all others.

    Parameters
    ----------
    table
        A result of `sw.tl.explain_distance`, whose `gene_symbols` names the genes.
    n
        The most genes or modules to show on each side. Any under 1% are left out.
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
    sources, targets = _nodes(table, "source", n), _nodes(table, "target", n)
    shares = table.groupby(["source", "target"], observed=True)["share"].sum().unstack(fill_value=0)
    given, received = sources["share"].sum(), targets["share"].sum()
    height_of_share = (1 - GAPS) / max(given, received)
    flows = height_of_share * shares.loc[sources.index, targets.index].to_numpy()

    ax = axes(ax, height=3)
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], frame_on=False)
    left_tops = _draw_nodes(ax, 0, sources, height_of_share)
    right_tops = _draw_nodes(ax, 1, targets, height_of_share)
    starts = left_tops[:, None] - (flows.cumsum(axis=1) - flows)
    ends = right_tops[None, :] - (flows.cumsum(axis=0) - flows)
    for move in zip(*flows.nonzero(), strict=True):
        _draw_ribbon(ax, starts[move], ends[move], flows[move], sources["colour"].iloc[move[0]])

    source, target = (table.attrs.get(end, f"the {end}") for end in ("source", "target"))
    title(ax, f"{source} → {target}")
    caption = f"Bars: {given:.0%} of the distance (left), {received:.0%} (right)"
    if "source_change" in table:
        caption += "\nNumbers: change in mean expression"
    ax.set_xlabel(caption, size=font_size(ax))
    return finish(ax, show)


def _nodes(table: pd.DataFrame, end: str, n: int) -> pd.DataFrame:
    """The leading genes or modules of one side, with their `share`, `colour` and `label`."""
    shares = table.groupby(end, observed=True)["share"].sum().sort_values(ascending=False, kind="stable")
    shares = shares[shares >= min(0.01, shares.max())].head(n)
    colours = _colours(table, end).groupby(table[end], observed=True).first()[shares.index]
    labels = list(shares.index)
    if f"{end}_change" in table:
        changes = _mean_changes(table, end)[shares.index]
        labels = [f"{name} ({_signed(change)})" for name, change in changes.items()]
    return pd.DataFrame({"share": shares, "colour": colours, "label": labels}, index=shares.index)


def _mean_changes(table: pd.DataFrame, end: str) -> pd.Series:
    """By mass, since a module's change differs from move to move with the genes that take part."""
    weighted = table["mass"] * table[f"{end}_change"]
    return weighted.groupby(table[end]).sum(min_count=1) / table["mass"].groupby(table[end]).sum()


def _signed(change: float) -> str:
    decimals = 2 if abs(change) < 0.095 else 1
    return "?" if np.isnan(change) else f"{change:+z.{decimals}f}".replace("-", "−")


def _colours(table: pd.DataFrame, end: str) -> pd.Series:
    """The colour of each move at one end: its module's, or without modules one for the whole side."""
    modules = table.filter(["source_module", "target_module"])
    if modules.empty and table[end].astype(str).str.fullmatch(r"M\d+|none").all():
        modules = table[["source", "target"]].add_suffix("_module")
    names = sorted(set(modules.to_numpy().flat) - {"none"})
    if not names:
        return pd.Series(BLUE if end == "source" else ORANGE, index=table.index)
    return modules[f"{end}_module"].map(module_colours(names) | {"none": MINOR})


def _draw_nodes(ax: Axes, side: int, nodes: pd.DataFrame, height_of_share: float) -> np.ndarray:
    """Stack a labelled bar for each node, and return their upper edges."""
    heights = height_of_share * nodes["share"].to_numpy()
    gap = (1 - heights.sum()) / len(nodes)
    bottoms = 1 + gap / 2 - np.cumsum(heights + gap)
    ax.bar(side * (1 - NODE), heights, NODE, bottoms, align="edge", color=list(nodes["colour"]))
    label_edge(ax, side, bottoms + heights / 2, list(nodes["label"]), priority=heights)
    return bottoms + heights


def _draw_ribbon(ax: Axes, start: float, end: float, thickness: float, colour: str) -> None:
    progress = np.linspace(0, 1, 50)
    top = start + (end - start) * progress**2 * (3 - 2 * progress)
    ax.fill_between(NODE + (1 - 2 * NODE) * progress, top - thickness, top, color=colour, alpha=0.4, lw=0)
