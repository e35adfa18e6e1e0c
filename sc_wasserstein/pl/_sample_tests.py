"""What a condition does to each state, with a point for each sample; to genes; and to each donor."""

from __future__ import annotations

from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter

from .. import get
from .._read.annotation import as_list, locate, require
from .._store.keys import Keys
from .._store.samples import read_samples
from ._colours import BLUE, GREY, ORANGE
from ._intervals import draw_intervals
from ._labels import LINE, brief, label_points, name_rows
from ._sample_map import sample_colours
from ._style import axes, finish, font_size, legend, title

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from matplotlib.axes import Axes

    from .._store.samples import SampleParams

#: The most rows that are drawn unasked, and the most donors that are named if they are not unusual.
N_ROWS, N_DONORS = 30, 12


def abundance(
    adata: AnnData,
    groups: str | Iterable[str] | None = None,
    *,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show each group's share of each sample, with its log₂ fold change and q-value.

    Larger points are samples of more cells, and count for more in the bars, which are means.
    The axis is linear below 1%.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition.
    groups
        Names from `get.abundance`. By default the main ones, and any other with a change that those lack.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    params, samples = read_samples(adata, key, tested=True)["params"], get.samples(adata, key=key)
    rows = _rows(samples.var, groups, "q_value", params["level"])
    sizes = samples.obs[[f"{Keys.of(key).prefix}n_cells"]].to_numpy()
    ax = _draw_samples(ax, samples, params, rows, 100 * np.asarray(samples.X), sizes)
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set(xlim=(-0.15, 100), xlabel="share of the sample's cells (%)" + _reference(samples.var))
    _write_tests(ax, samples.var.iloc[rows], "effect", "q_value", "log₂ FC", params["level"])
    return finish(ax, show)


def shifts(
    adata: AnnData,
    groups: str | Iterable[str] | None = None,
    *,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show how far each sample's cells lie along each group's shift, with its length and q-value.

    A sample is measured along the shift that the other donors show, so the conditions overlap if nothing
    moves. Larger points rest on more cells, and count for more in the bars, which are means.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition.
    groups
        Names from `get.abundance`. By default the main ones, and any other with a shift that those lack.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    params, samples = read_samples(adata, key, tested=True)["params"], get.samples(adata, key=key)
    rows = _rows(samples.var, groups, "shift_q_value", params["level"])
    ax = _draw_samples(ax, samples, params, rows, samples.layers["shift"], samples.layers["n_cells"])
    ax.set_xlabel("position along the shift (s.d.)")
    _write_tests(ax, samples.var.iloc[rows], "shift", "shift_q_value", "shift", params["level"])
    return finish(ax, show)


def gene_shifts(
    adata: AnnData,
    group: str | None = None,
    *,
    n_genes: int = 15,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the genes whose intervals lie farthest from no effect. Being chosen so, they look too certain.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition.
    group
        A name from `get.gene_shifts`. By default, the group in which most genes change.
    n_genes
        Number of genes.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    record, table = read_samples(adata, key, tested=True), get.gene_shifts(adata, key=key)
    params, level = record["params"], record["params"]["level"]
    if group is None:
        group = str((table["q_value"] < 1 - level).groupby(table["group"], observed=True).sum().idxmax())
    require(str(group), table["group"].cat.categories, "group")
    table = table[table["group"] == str(group)].dropna()
    table = table.loc[np.maximum(table["low"], -table["high"]).nlargest(n_genes).index]
    significant = f"q < {1 - level:.2g}"
    table = table.assign(verdict=np.where(table["q_value"] < 1 - level, significant, "not significant"))
    ax = draw_intervals(ax, table, "effect", {significant: BLUE, "not significant": GREY})
    effect = "log₂ fold change" if record["genes"]["are_fold_changes"] else "difference of means"
    ax.set_xlabel(f"{effect}\n({level:.0%} interval over {'donors' if params['donor_key'] else 'samples'})")
    title(ax, "\n".join(wrap(f"{group}: {params['case']} against {params['control']}", LINE)))
    return finish(ax, show)


def donor_responses(
    adata: AnnData, *, key: str = "wsv", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Show how strongly each donor responds as the others do, and how much in a way of its own.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition, and a `donor_key` that pairs the samples.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    params, obs = read_samples(adata, key, tested=True)["params"], get.samples(adata, key=key).obs
    columns = [Keys.of(key).prefix + name for name in ("response", "departure", "unusual_q")]
    if columns[0] not in obs:
        raise ValueError(
            "A donor's response needs three donors with both conditions. Run sw.tl.compare_samples with a "
            "donor_key that pairs the samples."
        )
    donors = obs.groupby(params["donor_key"], observed=True)[columns].first().dropna().sort_values(columns[2])
    points, is_unusual = donors.to_numpy()[:, :2], donors[columns[2]].to_numpy() < 1 - params["level"]

    ax = axes(ax, height=2.7)
    ax.axvline(0, color="black", linewidth=0.6)
    unusual = f"unusual (q < {1 - params['level']:.2g})"
    for chosen, colour, label in ((~is_unusual, GREY, "like the others"), (is_unusual, ORANGE, unusual)):
        ax.scatter(
            points[chosen, 0],
            points[chosen, 1],
            s=font_size(ax) ** 2 / 2,
            color=colour,
            linewidths=0,
            label=label,
        )
    ax.update_datalim([(0, 0), (1, 1.5)])
    ax.margins(0.12)
    ax.set(ylim=(0, None), xlabel="response, relative to the other donors", ylabel="departure of its own")
    named = np.flatnonzero(is_unusual | (len(donors) <= N_DONORS))
    label_points(ax, points, named, donors.index[named])
    legend(ax)
    return finish(ax, show)


def _reference(states: pd.DataFrame) -> str:
    """A line for the axis, where the fold changes are not those of the shares that are drawn."""
    change = (states["share_change"] - states["effect"]).median()
    if abs(change) < 0.3:
        return ""
    return f"\nFC is against the steadiest states,\nwhose share has a log₂ FC of {_signed(change)}"


def _rows(states: pd.DataFrame, groups: str | Iterable[str] | None, q_value: str, level: float) -> np.ndarray:
    """The positions of the states to show."""
    if groups is not None:
        return locate([str(group) for group in as_list(groups)], states.index, "group")

    def lineage(name: str) -> set[str]:
        return {name} | lineage(states.at[name, "within"]) if name in states.index and name else set()

    clear = states.index[states[q_value] < 1 - level]
    shown = set(states.index[states["is_main"]])
    for name in states.loc[clear, q_value].sort_values().index:
        if not any(other in lineage(name) or name in lineage(other) for other in shown.intersection(clear)):
            shown.add(name)
    rows = np.flatnonzero(states.index.isin(shown))
    return np.sort(rows[np.argsort(states[q_value].to_numpy()[rows], kind="stable")[:N_ROWS]])


def _draw_samples(
    ax: Axes | None, samples: AnnData, params: SampleParams, rows: np.ndarray, values: Any, n_cells: Any
) -> Axes:
    """A strip of controls above a strip of cases, for these columns of `values`."""
    require(
        params["condition_key"], samples.obs.columns, "column that is constant within samples and is called"
    )
    conditions = samples.obs[params["condition_key"]].astype(str).to_numpy()
    if not {params["control"], params["case"]}.intersection(conditions):
        raise ValueError(
            f"No sample is labelled {params['control']!r} or {params['case']!r} any more. "
            "If the labels were renamed, run sw.tl.compare_samples again."
        )
    colours = {
        str(label): colour
        for label, colour in sample_colours(samples, params["condition_key"], params).items()
    }
    n_cells = np.broadcast_to(n_cells, values.shape)[:, rows]
    weights = (n_cells / n_cells.mean(axis=0).clip(1)).clip(0.1, 2)

    longest = max(len(brief(name)) for name in samples.var_names[rows])
    ax = axes(ax, height=1 + 0.24 * len(rows), n_columns=1 + max(longest - 16, 0) / 40)
    for row in range(0, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    for label, offset in ((params["control"], -0.2), (params["case"], 0.2)):
        if (chosen := conditions == label).any():
            x, middles = values[chosen][:, rows], np.arange(len(rows)) + offset
            y = middles + 0.24 * (np.arange(len(x))[:, None] * 0.618 % 1 - 0.5)
            area = font_size(ax) ** 2 / 6 * weights[chosen]
            ax.scatter(
                x, y, s=area, color=colours[str(label)], alpha=0.8, linewidths=0, label=f" {brief(label)}"
            )
            means = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weights[chosen])
            ax.vlines(means, middles - 0.18, middles + 0.18, color="black", linewidth=0.7)
    name_rows(ax, samples.var_names[rows])
    legend(ax, ncols=1)
    return ax


def _write_tests(ax: Axes, states: pd.DataFrame, effect: str, q_value: str, name: str, level: float) -> None:
    """The effect and the q-value to the right of each row, in bold where that is significant."""
    size = font_size(ax)
    lines = [(-0.5, name, "q", "normal", "bottom")] + [
        (row, _signed(value), _short(q), "bold" if q < 1 - level else "normal", "center")
        for row, (value, q) in enumerate(states[[effect, q_value]].to_numpy())
        if not np.isnan(q)
    ]
    for row, *texts, weight, alignment in lines:
        for text, offset in zip(texts, (3.4, 7.6), strict=True):
            place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            ax.annotate(
                text,
                (1, row),
                (offset * size, 0),
                **place,
                ha="right",
                va=alignment,
                size=size,
                weight=weight,
                annotation_clip=False,
            )


def _signed(value: float) -> str:
    return f"{value:z.1f}".replace("-", "−")


def _short(q_value: float) -> str:
    return f"{q_value:.0e}" if q_value < 0.001 else f"{q_value:.3f}"
