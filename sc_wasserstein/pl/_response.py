"""Each gene's predicted change: with its interval, or across many groups and perturbations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._read.design import as_written
from .._store.response import response_table
from .._store.stored_prediction import StoredPrediction, find_label
from ._colours import GREY, ORANGE, label_colours
from ._intervals import draw_intervals, draw_intervals_by_label
from ._labels import name_columns, name_rows
from ._style import axes, colour_bar, finish, font_size, title

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

#: The most rows of a map that can be read at one column's width.
N_ROWS = 40


def response(
    predicted: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    groupby: str | None = None,
    group: Any = None,
    state: Any = None,
    n_genes: int | None = None,
    level: float = 0.9,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show genes' predicted changes with their intervals, as `sw.get.response` lists them.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`.
    genes
        By default, the `n_genes` with the largest predicted change.
    groupby
        A column of `predicted.obs`, such as cell types, to show each label's response in its colour.
    group, state
        The target, by default the first; and the predicted state or perturbation, by default the last.
    n_genes
        Number of genes, without `genes`: by default 15, or 6 with `groupby`.
    level
        The share of genes whose interval should hold the measured change.
    gene_symbols
        The column of `.var` that names the genes, in `genes` and in the plot.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    state = stored.state(state)
    table = _responses(predicted, stored.group, state, level, gene_symbols, groupby)
    changes = _to_rank(table, groupby).reshape(-1, predicted.n_vars)
    n_genes = (15 if groupby is None else 6) if n_genes is None else n_genes
    columns = _choose_genes(stored, genes, gene_symbols, changes, n_genes)
    parts = [table.iloc[row * predicted.n_vars + np.asarray(columns)] for row in range(len(changes))]
    has_interval = parts[0]["low"].notna().any()

    if groupby is None:
        unsure = "includes zero" if has_interval else "no interval"
        table = parts[0].assign(verdict=np.where(_excludes_zero(parts[0]), "excludes zero", unsure))
        ax = draw_intervals(ax, table, "change", {"excludes zero": ORANGE, unsure: GREY})
    else:
        colours = {
            str(as_written(label)): colour for label, colour in label_colours(predicted, groupby).items()
        }
        ax = draw_intervals_by_label(ax, {part[groupby].iloc[0]: part for part in parts}, "change", colours)
    ax.set_xlabel("predicted change in mean" + f", with {level:.0%} interval" * int(has_interval))
    title(ax, stored.title(state))
    return finish(ax, show)


def response_map(
    predicted: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    groupby: str | None = None,
    group: Any = None,
    state: Any = None,
    n_genes: int = 16,
    level: float = 0.9,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show many groups or perturbations against their leading genes, coloured by the predicted change.

    A dot marks a change whose interval excludes zero. Times keep their order; otherwise the strongest
    response comes first. Of over 40 rows, the strongest are shown.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends` for a list of targets, a screen or a time course; or any, with
        `groupby`.
    genes
        By default, `n_genes` of those that lead the rows.
    groupby
        A column of `predicted.obs`, such as cell types, to give each label rows of its own.
    group, state
        Show only this target, or only this state or perturbation. By default, all.
    n_genes, level, gene_symbols
        As for `sw.pl.response`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    table = _responses(
        predicted, None if group is None else stored.group, state, level, gene_symbols, groupby
    )
    populations = table.drop(columns=["gene", "change", "low", "high"]).iloc[:: predicted.n_vars]
    changes = table["change"].fillna(0).to_numpy().reshape(len(populations), -1)
    is_sure = _excludes_zero(table).reshape(changes.shape)
    to_rank = _to_rank(table, groupby).reshape(changes.shape)
    rows = np.argsort(-np.linalg.norm(to_rank, axis=1), kind="stable")[:N_ROWS]
    if not stored.is_screen and populations["state"].nunique() > 1:
        rows = np.sort(rows)
    columns = _choose_genes(stored, genes, gene_symbols, to_rank[rows], n_genes)
    if genes is None:
        columns = _by_peak(changes[rows], columns)
    shown = np.ix_(rows, columns)

    ax = axes(ax, height=1.3 + 0.115 * len(rows))
    limit = abs(changes[shown]).max() or 1
    image = ax.imshow(changes[shown], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    down, across = is_sure[shown].nonzero()
    ax.scatter(across, down, s=font_size(ax) ** 2 / 10, color="black", edgecolors="white", linewidths=0.3)
    if len(down):
        ax.set_xlabel(f"• the {level:.0%} interval excludes zero", fontsize=font_size(ax))
    labels, heading = _describe(populations, stored.order[0])
    name_rows(ax, labels.iloc[rows])
    name_columns(ax, table["gene"].iloc[columns])
    ax.spines[:].set_visible(False)
    colour_bar(ax, image, "predicted change")
    title(ax, heading + f" ({len(rows)} of {len(populations)})" * (len(rows) < len(populations)))
    return finish(ax, show)


def _responses(
    predicted: AnnData,
    group: str | None,
    state: Any,
    level: float,
    gene_symbols: str | None,
    groupby: str | None,
) -> pd.DataFrame:
    """The table of `get.response` with its labels as text, for one group and state or for all."""
    table = response_table(predicted, level, gene_symbols, groupby)
    table = table.astype(dict.fromkeys(["group", "state", groupby or "state"], str))
    if group is not None:
        table = table[table["group"] == group]
    if state is not None:
        table = table[table["state"] == find_label(state, list(table["state"].unique()), "predicted state")]
    return table


def _excludes_zero(table: pd.DataFrame) -> np.ndarray:
    return ((table["low"] > 0) | (table["high"] < 0)).to_numpy()


def _to_rank(table: pd.DataFrame, groupby: str | None) -> np.ndarray:
    """The changes. Among labels, the doubtful ones come last, or a label of two cells would lead."""
    changes = table["change"].fillna(0).to_numpy()
    return changes if groupby is None else changes * (_excludes_zero(table) + 1e-3)


def _choose_genes(
    stored: StoredPrediction,
    names: str | Sequence[str] | None,
    gene_symbols: str | None,
    changes: np.ndarray,
    n_genes: int,
) -> np.ndarray:
    """The named columns, or the largest changes. Rank discounts them, lest one row supply all the genes."""
    if names is not None:
        return stored.genes(names, gene_symbols)
    if n_genes < 1:
        raise ValueError(f"n_genes must be at least 1, not {n_genes}.")
    ranks = 1 + np.argsort(-abs(changes), axis=1).argsort(axis=1)
    priority = (abs(changes) / ranks).max(axis=0)
    return np.argsort(-priority, kind="stable")[:n_genes]


def _by_peak(changes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The columns, by the row in which each changes most and then by that change."""
    peak_rows = abs(changes[:, columns]).argmax(axis=0)
    return columns[np.lexsort([-changes[peak_rows, columns], peak_rows])]


def _describe(populations: pd.DataFrame, baseline: str) -> tuple[pd.Series, str]:
    """A label for each population, and a title with what they all share."""
    varying = [name for name in populations if populations[name].nunique() > 1] or ["group"]
    group, state = populations[["group", "state"]].iloc[0]
    change = f"change from {baseline}" if "state" in varying else f"{baseline} → {state}"
    heading = change.replace("change from", "Change from", 1) if "group" in varying else f"{group}: {change}"
    return populations[varying].agg(": ".join, axis=1), heading
