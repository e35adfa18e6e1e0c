"""Distances between genes, cells and groups as heat maps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from .. import get
from .._limits import sample
from .._read.annotation import gene_names, locate
from .._seeds import seed_from
from .._store.distances import Stored
from ._colours import UNASSIGNED, label_colours, ordered_colours
from ._genes import clearest_genes, coloured_modules, module_titles
from ._groups import groups_or_bins
from ._labels import label_edge, name_columns, name_rows
from ._order import grouped_order, tree_order
from ._style import axes, colour_bar, finish, font_size, title

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from matplotlib.axes import Axes

#: The most rows that are named, groups of rows that are named, and rows whose distances are written out.
NAMED, NAMED_GROUPS, WRITTEN = 40, 20, 9
#: The thickness of an annotation bar, as a fraction of the map's side.
BAR = 0.03


def gene_distances(
    adata: AnnData,
    genes: Iterable[str] | None = None,
    *,
    n_genes: int = 1000,
    gene_symbols: str | None = None,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the distances between genes, with similar genes side by side and a bar for any modules.

    Parameters
    ----------
    adata
        After `tl.singular_vectors`, and best after `tl.gene_modules` too.
    genes
        Their names. Up to 40 are labelled one by one.
    n_genes
        Without `genes`, take this many with the most signal. If there are modules, show only their genes.
    gene_symbols
        The column of `.var` that names the genes, in `genes` and in the plot.
    key
        The `key_added` of `tl.singular_vectors`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = Stored.of(adata, key)
    chosen = _leading_genes(stored, n_genes) if genes is None else stored.genes(genes, gene_symbols)
    names = gene_names(adata, gene_symbols)
    table = pd.DataFrame(stored.gene_distances(chosen), index=names[chosen])
    modules, colours = coloured_modules(stored, chosen)
    titles = module_titles(stored, names, n_genes=1) if colours and len(chosen) > NAMED else {}
    ax = _annotated_map(ax, table, modules, colours, titles)
    title(ax, _count(len(chosen), stored.used_genes.sum(), "genes"))
    return finish(ax, show)


def cell_distances(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_cells: int = 1000,
    key: str = "wsv",
    random_state: int | None = 0,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the distances between a sample of cells, with similar cells side by side.

    Parameters
    ----------
    adata
        After `tl.singular_vectors`, at any size.
    groupby
        A column of `.obs` to arrange the cells by, shown as a bar. A continuous one is cut into ten bins.
    n_cells
        About how many to show. Groups keep their proportions, but rare ones are topped up to stay visible.
    key
        The `key_added` of `tl.singular_vectors`.
    random_state
        Seeds the sample.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = Stored.of(adata, key)
    used = np.flatnonzero(stored.used_cells)
    if n_cells < 2:
        raise ValueError(f"n_cells must be at least 2, not {n_cells}.")
    groups, colours = _coloured_groups(stored, groupby)
    cells = used[_sample_groups(groups.codes[used], n_cells, seed_from(random_state))]
    # A repeated name stands for all of its cells, of which only the sampled ones are wanted.
    names = adata.obs_names[cells].unique()
    named = locate(names, adata.obs_names, "cell")
    wanted = np.isin(named, cells)
    table = get.cell_distances(adata, names, key=key).iloc[wanted, wanted]
    ax = _annotated_map(ax, table, groups[named[wanted]], colours, titles={})
    title(ax, _count(len(cells), len(used), "cells"))
    return finish(ax, show)


def group_distances(table: pd.DataFrame, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Show the distances between groups, with similar groups side by side.

    Parameters
    ----------
    table
        A result of `sw.tl.group_distances`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    if not (isinstance(table, pd.DataFrame) and list(table.index) == list(table.columns)):
        raise ValueError("Pass the square table that sw.tl.group_distances returns.")
    order = tree_order(table.to_numpy())
    values, names = table.to_numpy()[np.ix_(order, order)], table.index[order]
    ax = axes(ax, height=2.9)
    draw_map(ax, values)
    name_rows(ax, names)
    name_columns(ax, names)
    if len(names) <= WRITTEN:
        size = font_size(ax) * min(6.5 / len(names), 1)
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if value < 0.6 * values.max() else "black"
            digits = f"{value:.1f}" if len(names) > 6 and values.max() > 1 else f"{value:.2f}"
            ax.text(column, row, digits, color=ink, ha="center", va="center", fontsize=size)
    return finish(ax, show)


def _coloured_groups(stored: Stored, groupby: str | None) -> tuple[pd.Categorical, dict[Any, str]]:
    if groupby is None:
        return pd.Categorical([None] * stored.adata.n_obs), {}
    groups, edges = groups_or_bins(stored.adata, groupby, stored.used_cells, n_bins=10)
    if edges is None:
        return groups, label_colours(stored.adata, groupby)
    return groups, ordered_colours(groups.categories)


def _leading_genes(stored: Stored, n_genes: int) -> np.ndarray:
    genes = clearest_genes(stored, n_genes)
    modules, _ = coloured_modules(stored, genes)
    return genes[modules.notna()] if modules.notna().any() else genes


def _sample_groups(codes: np.ndarray, size: int, seed: int) -> np.ndarray:
    """About `size` positions, in proportion to the groups but with a hundredth of `size` for each."""
    members = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    if not members:
        raise ValueError("None of these cells expresses the genes in use, so there are no distances to show.")
    least = max(size // max(100, len(members)), 1)
    quotas = [max(round(size * len(rows) / len(codes)), least) for rows in members]
    return np.concatenate([rows[sample(len(rows), n, seed)] for rows, n in zip(members, quotas, strict=True)])


def _annotated_map(
    ax: Axes | None,
    table: pd.DataFrame,
    groups: pd.Categorical,
    colours: dict[Any, str],
    titles: dict[Any, str],
) -> Axes:
    """A map of `table`, group by group. A group without an entry in `titles` goes by its own name."""
    if table.empty:
        raise ValueError("There is nothing to show. Pass at least one name.")
    order = grouped_order(table.to_numpy(), groups)
    groups, names = groups[order], table.index[order]
    ax = axes(ax, height=2.8 if len(names) <= NAMED or groups.isna().all() else 2.4)
    draw_map(ax, table.to_numpy()[np.ix_(order, order)])
    if len(names) <= NAMED:
        name_columns(ax, names)
    if groups.notna().any():
        _draw_bar(ax, groups, colours, titles)
    elif len(names) <= NAMED:
        name_rows(ax, names)
    return ax


def _draw_bar(ax: Axes, groups: pd.Categorical, colours: dict[Any, str], titles: dict[Any, str]) -> None:
    """Colour each row's group on the left, and name the largest groups."""
    pixels = to_rgba_array([colours.get(group, UNASSIGNED) for group in groups])
    left = -1.3 * BAR
    bar = ax.inset_axes((left, 0, BAR, 1), frame_on=False, xticks=[], yticks=[])
    bar.imshow(pixels[:, None], aspect="auto", interpolation="nearest")
    heights = pd.Series(1 - (np.arange(len(groups)) + 0.5) / len(groups))
    blocks = heights.groupby(groups, observed=True).agg(size="size", middle="mean")
    blocks = blocks.nlargest(NAMED_GROUPS, "size").sort_values("middle", ascending=False)
    labels = [titles.get(group, group) for group in blocks.index]
    label_edge(ax, left, blocks["middle"].to_numpy(), labels, priority=blocks["size"].to_numpy())


def draw_map(ax: Axes, values: np.ndarray) -> None:
    # One pair in a thousand may lie beyond the scale, so that an outlier cannot take most of it.
    end = np.quantile(values, 0.999, method="higher") or 1
    image = ax.imshow(values, cmap="magma", vmin=0, vmax=end, aspect="auto")
    ax.set(xticks=[], yticks=[], frame_on=False)
    colour_bar(ax, image, "distance", extend="max" if values.max() > end else "neither")


def _count(shown: int, total: int, what: str) -> str:
    return f"{shown:,} of {total:,} {what}" if shown < total else f"{shown:,} {what}"
