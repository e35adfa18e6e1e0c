"""Where each gene module is active: in which groups, or where along a continuous axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import AsinhNorm

from .._read.annotation import gene_names, locate, read_table
from .._store.distances import Stored
from ._genes import module_titles
from ._groups import groups_or_bins
from ._labels import name_columns, name_rows
from ._style import axes, colour_bar, finish, literal, title

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

N_MODULES, N_BINS = 20, 40
TICKS = np.array([-30, -10, -3, -1, -0.3, 0, 0.3, 1, 3, 10, 30])


def module_scores(
    adata: AnnData,
    groupby: str,
    *,
    modules: str | Iterable[str] | None = None,
    gene_symbols: str | None = None,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show each module's mean score in each group, or along pseudotime. Modules are sorted by their peaks.

    A module of a rare group peaks far above the rest, so the colour scale is linear near zero and
    logarithmic beyond.

    Parameters
    ----------
    adata
        After `tl.gene_modules`.
    groupby
        A column of `.obs`. Numbers with over 40 distinct values, such as `dpt_pseudotime`, become an axis,
        cut into bins with equal numbers of cells. Cells with no value or no expression are left out.
    modules
        Their names; by default the 20 strongest.
    gene_symbols
        The column of `.var` that names each module's clearest genes.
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
    titles = module_titles(stored, gene_names(adata, gene_symbols), n_genes=2)
    scores = read_table(adata.obsm[stored.keys.module_scores])
    chosen = scores.columns[
        slice(N_MODULES) if modules is None else locate(modules, scores.columns, "module")
    ]
    if chosen.empty:
        raise ValueError("There are no modules to show: none was found, or none was named.")
    groups, edges = groups_or_bins(adata, groupby, stored.used_cells, n_bins=N_BINS)
    means = scores[chosen].groupby(groups, observed=edges is None).mean().T
    means = means.iloc[np.argsort(np.nanargmax(means.to_numpy(), axis=1), kind="stable")]

    ax = axes(ax, height=1.2 + 0.125 * len(means))
    limit = max(means.abs().max(axis=None), 1)  # so that faint differences look faint
    image: ScalarMappable
    colours: dict[str, Any] = {"cmap": "RdBu_r", "norm": AsinhNorm(linear_width=0.4, vmin=-limit, vmax=limit)}
    if edges is None:
        image = ax.imshow(means, aspect="auto", interpolation="nearest", **colours)
        name_columns(ax, means.columns, share_of_width=0.5)  # the modules' names take the rest
    else:
        image = ax.pcolormesh(edges, np.arange(len(means) + 1) - 0.5, means, rasterized=True, **colours)
        ax.set_xlabel(literal(groupby))
    name_rows(ax, [titles.get(module, module) for module in means.index])
    ax.spines[:].set_visible(False)
    is_legible = (abs(TICKS) <= limit) & ((abs(TICKS) != 0.3) | (limit < 3))
    colour_bar(ax, image, "mean score", ticks=TICKS[is_legible], format="{x:g}")
    if modules is None and len(chosen) < scores.shape[1]:
        title(ax, f"{len(chosen)} of {scores.shape[1]} modules")
    return finish(ax, show)
