"""Why two cells or groups are far apart."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from .._read.annotation import as_list, gene_names, locate, read_labels, require
from .._read.gene_names import positions_of
from .._report import warn
from .._store.distances import Stored
from ..metric.groups import mean_histogram, net_flow

if TYPE_CHECKING:
    from types import EllipsisType

    from anndata import AnnData

    from .._expression import Expression
    from .._units import StatedUnits

ENDS = ("source", "target")


def explain_distance(
    adata: AnnData,
    *,
    source: Any,
    target: Any,
    groupby: str | None = None,
    by: Literal["gene", "module"] = "gene",
    gene_symbols: str | None = None,
    layer: str | EllipsisType | None = ...,
    units: StatedUnits | None = None,
    key: str = "wsv",
) -> pd.DataFrame:
    """Say which genes' mass must move to which, to turn one cell or group into another.

    A group's histogram is the mean of its cells'. The mass that one has in excess moves to the genes that
    it lacks, by the exact plan under the costs of `get.gene_distances`.

    The ranking is not differential expression. A gene's mass is its share of what sets the cells apart
    from all others, which can be larger where its expression is lower, so read each move beside the
    changes in expression. Genes of one module are nearly interchangeable: trust which genes give and
    which receive more than the pairing of any two.

    The contributions do not sum to the entry in `tl.group_distances`. They include the sampling noise
    that it removes, so there is a plan even between two samples of one population. Check there that two
    groups differ, and ask here how.

    Parameters
    ----------
    adata
        After `tl.singular_vectors`.
    source, target
        Labels in `.obs[groupby]`, or without `groupby` the names of cells. A list is pooled.
    groupby
        A column of `.obs`.
    by
        `"module"` sums the plan over the modules of `tl.gene_modules`.
    gene_symbols
        A column of `.var` with the names to show.
    layer, units
        The expression whose changes are shown, as for `tl.gene_modules`.
    key
        The `key_added` of `tl.singular_vectors`.

    Returns
    -------
    DataFrame
        A table with a row for each move, the costliest first. `.attrs` holds the names of the two ends.

        - `source`, `target`: the gene or module that gives, and the one that receives.
        - `mass`, `cost`, `contribution`, `share`: the mass that moves, the cost of a unit of it, their
          product, and that product's share of the total.
        - `source_change`, `target_change`: each of the two genes' mean expression in the target cells, minus
          that in the source cells. Counts are log-normalised. A module has its moving genes' mean, by mass.
        - `source_module`, `target_module`: the genes' modules, once there are any.
    """
    stored = Stored.of(adata, key)
    require(by, ("gene", "module"), "choice of by")
    members = [_members(stored, end, groupby) for end in (source, target)]
    if groupby is not None:
        stored.warn_if_integrated(read_labels(adata, groupby))
    # A position is −1 where the gene has been dropped or renamed since the fit.
    bins, model_genes = stored.record["model"]["bins"], stored.model_genes()
    fitted_names, positions = model_genes[bins], positions_of(model_genes, adata.var_names)[bins]
    if positions.max() < 0:
        fault = "The genes were renamed after the fit. Restore their names, and pass gene_symbols instead."
        if by == "module":
            raise ValueError(fault)
        warn(f"{fault} The table has the old names, and no changes in expression.")
    names = np.where(positions < 0, fitted_names, gene_names(adata, gene_symbols)[positions])

    change = np.full(len(positions), np.nan)
    if adata.X is not None or (stored.layer if layer is ... else layer) is not None:
        expression = stored.expression(layer, units)
        before, after = (_mean_expression(expression, cells) for cells in members)
        change = np.where(positions < 0, np.nan, (after - before)[positions])

    cost = _gene_costs(stored, positions)
    before, after = (mean_histogram(stored.geometry, stored.profiles(cells)) for cells in members)
    table = _list_moves(
        net_flow(before, after, cost), cost, names, change, _module_names(stored, positions, by)
    )
    if by == "module":
        table = _sum_by_module(table)
    table.insert(5, "share", table["contribution"] / table["contribution"].sum())
    table = table.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
    table.attrs = {"source": _title(source), "target": _title(target)}
    return table


def _members(stored: Stored, names: Any, groupby: str | None) -> np.ndarray:
    """The ascending positions of the named cells, or of the cells with these labels."""
    if groupby is None:
        cells = np.unique(locate(as_list(names), stored.adata.obs_names, "cell (for a group, pass groupby)"))
    else:
        labels = read_labels(stored.adata, groupby)
        for name in as_list(names):
            require(name, labels.cat.categories, f"{groupby} label")
        cells = np.flatnonzero(labels.isin(as_list(names)))
    cells = cells[stored.used_cells[cells]]
    if len(cells) == 0:
        raise ValueError(
            f"No cell of {names!r} expresses the genes in use, so it has no profile. Choose another."
        )
    return cells


def _mean_expression(expression: Expression, cells: np.ndarray) -> np.ndarray:
    blocks = (expression.units.to_common(block) for block in expression.blocks(cells))
    return np.sum([np.ones(block.shape[0]) @ block for block in blocks], axis=0) / len(cells)


def _gene_costs(stored: Stored, positions: np.ndarray) -> np.ndarray:
    """The stored distances between the bins. Those that the object has lost are the fit's, on that scale."""
    cost, present = stored.geometry.cost.astype(np.float64), np.flatnonzero(positions >= 0)
    if len(present) > 1:
        block, distances = np.ix_(present, present), stored.gene_distances(positions[present])
        cost *= distances.sum(dtype=np.float64) / (cost[block].sum() or 1)
        cost[block] = distances
    return cost


def _module_names(stored: Stored, positions: np.ndarray, by: str) -> np.ndarray | None:
    if by == "gene" and stored.keys.module not in stored.adata.var.columns:
        return None
    modules = stored.modules().to_numpy(dtype=object, na_value="none")
    return np.where(positions < 0, "none", modules[positions])


def _list_moves(
    plan: np.ndarray, cost: np.ndarray, names: np.ndarray, change: np.ndarray, modules: np.ndarray | None
) -> pd.DataFrame:
    moves = plan.nonzero()
    ends = dict(zip(ENDS, moves, strict=True))
    columns = {end: names[bins] for end, bins in ends.items()}
    columns |= {"mass": plan[moves], "cost": cost[moves], "contribution": plan[moves] * cost[moves]}
    columns |= {f"{end}_change": change[bins] for end, bins in ends.items()}
    if modules is not None:
        columns |= {f"{end}_module": modules[bins] for end, bins in ends.items()}
    return pd.DataFrame(columns)


def _sum_by_module(moves: pd.DataFrame) -> pd.DataFrame:
    averaged = ["cost", "source_change", "target_change"]
    weighted = moves.assign(**moves[averaged].mul(moves["mass"], axis=0))
    sums = weighted.groupby(["source_module", "target_module"]).sum(numeric_only=True, min_count=1)
    sums[averaged] = sums[averaged].div(sums["mass"], axis=0)
    return sums.rename_axis(ENDS).reset_index()


def _title(names: Any) -> str:
    listed = as_list(names)
    return ", ".join(map(str, listed[:3])) + (f" and {len(listed) - 3:,} more" if len(listed) > 3 else "")
