"""How far to trust a prediction: validation scores and the references behind it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._read.annotation import require
from .._store.stored_prediction import StoredPrediction, find_label
from ._colours import BLUE, GREEN, GREY, ORANGE, PINK
from ._labels import name_rows
from ._style import axes, finish, font_size, legend, title

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

SCORES = {
    "energy_distance": "energy distance (lower is better)",
    "w2": "W₂ (lower is better)",
    "r2_change": "R² of the change in means (higher is better)",
    "variance_error": "error in variances (lower is better)",
    "covariance_error": "error in covariances (lower is better)",
    "gene_recovery": "responsive genes recovered (higher is better)",
}
METHODS = {
    "no change": ("s", GREY),
    "mean shift": ("D", GREEN),
    "weighted shift": ("^", PINK),
    "cluster shift": ("v", BLUE),
    "parallel trends": ("o", ORANGE),
    "real halves": ("|", "black"),
}


def validation(
    table: pd.DataFrame,
    score: str = "energy_distance",
    *,
    groupby: str | None = None,
    group: Any = None,
    state: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the score of each held-out group in each state, beside those of simpler predictions.

    The black mark is the score of one half of the real cells against the other: no prediction can be
    expected to do much better.

    Parameters
    ----------
    table
        A result of `sw.tl.cross_validate`.
    score
        Which of its scores to show.
    groupby
        The column that was given to `sw.tl.cross_validate`, to show its labels, averaged over the groups.
        Without it, each group's labels are averaged.
    group
        Show only this group.
    state
        Show only this state or perturbation.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    require(score, SCORES, "score")
    if not {"group", "state", "method", score} <= set(getattr(table, "columns", ())):
        raise ValueError("Pass the table that sw.tl.cross_validate returns.")
    by = ["group", "state"]
    if groupby is not None:
        require(groupby, table.columns, "column of the table")
        by[0] = groupby
    table = table.astype(dict.fromkeys(["group", *by], str))
    chosen = {}
    for column, label in (("group", group), ("state", state)):
        if label is not None:
            chosen[column] = find_label(label, list(table[column].unique()), column)
            table = table[table[column] == chosen[column]]
    by = [column for column in by if table[column].nunique() > 1] or [by[0] if group is None else "state"]
    names = table[by].agg(": ".join, axis=1)
    means = table.groupby([names, "method"], observed=True)[score].mean().unstack().loc[names.unique()]

    ax, rows = axes(ax, height=1 + 0.15 * len(means)), range(len(means))
    ax.hlines(rows, means.min(axis=1), means.max(axis=1), color="#dddddd", linewidth=1, zorder=0)
    for method, (marker, colour) in METHODS.items():
        if method in means:
            ax.scatter(means[method], rows, font_size(ax) ** 2 / 4, colour, marker=marker, label=method)
    name_rows(ax, means.index)
    ax.set_xlabel(SCORES[score])
    legend(ax, reverse=True)
    title(ax, ": ".join(chosen.values()))
    return finish(ax, show)


def reference_weights(
    predicted: AnnData,
    *,
    group: Any = None,
    state: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show how much each reference contributed.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`.
    group, state
        The target, by default the first; and in a screen the perturbation, by default the last.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    weights = stored.weights(state).sort_values(ascending=False, kind="stable")
    ax = axes(ax, height=0.8 + 0.15 * len(weights))
    ax.barh(range(len(weights)), weights, color=ORANGE)
    name_rows(ax, weights.index)
    ax.set_xlabel("weight")
    title(ax, f"References for {stored.group}" + (f": {stored.state(state)}" if stored.is_screen else ""))
    return finish(ax, show)
