"""Estimates with their intervals, one to a row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from ._labels import brief, name_rows
from ._style import axes, font_size, legend

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def draw_intervals(ax: Axes | None, table: pd.DataFrame, estimate: str, colours: dict[str, str]) -> Axes:
    """Draw each `gene` from `low` to `high`, the largest `estimate` on top, coloured by its `verdict`."""
    table = table.sort_values(estimate, ascending=False, kind="stable")
    ax, rows = axes(ax, height=1 + 0.125 * len(table)), np.arange(len(table))
    ax.axvline(0, color="black", linewidth=0.6)
    for verdict, colour in colours.items():
        chosen = (table["verdict"] == verdict).to_numpy()
        if chosen.any():
            part = table[chosen]
            ax.hlines(rows[chosen], part["low"], part["high"], color=colour, linewidth=1.2)
            ax.scatter(part[estimate], rows[chosen], s=font_size(ax) ** 2 / 4, color=colour, label=verdict)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    name_rows(ax, table["gene"])
    if len(table):
        legend(ax)
    return ax


def draw_intervals_by_label(
    ax: Axes | None, tables: dict[str, pd.DataFrame], estimate: str, colours: dict[str, str]
) -> Axes:
    """The same for tables that list the same genes. Each gene's row holds every label, in its colour."""
    genes = next(iter(tables.values()))["gene"]
    ax = axes(ax, height=1 + 0.045 * len(tables) + len(genes) * (0.08 + 0.05 * len(tables)))
    ax.axvline(0, color="black", linewidth=0.6)
    for row in range(0, len(genes), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    for index, (label, table) in enumerate(tables.items()):
        rows = np.arange(len(genes)) + 0.85 * ((index + 0.5) / len(tables) - 0.5)
        ax.hlines(rows, table["low"], table["high"], color=colours[label], linewidth=1)
        ax.scatter(table[estimate], rows, s=font_size(ax) ** 2 / 6, color=colours[label], label=brief(label))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    name_rows(ax, genes)
    legend(ax)
    return ax
