"""Which samples are alike: their map, and their distances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex, to_rgba_array

from .. import get
from .._read.annotation import require
from .._read.batches import as_names
from .._store.keys import Keys
from .._store.samples import read_samples
from ._colours import BLUE, GREY, ORANGE, UNASSIGNED, own_colours, palette
from ._heat_maps import BAR, NAMED, draw_map
from ._labels import brief, label_points, name_columns
from ._order import tree_order
from ._style import axes, colour_bar, finish, font_size, legend, literal

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from matplotlib.axes import Axes

    from .._store.samples import SampleParams

#: A column of numbers with more values than this is continuous, and one with more labels has no legend.
MOST_NUMBERS, MOST_LABELS = 5, 12


def sample_map(
    adata: AnnData,
    color: str | None = None,
    *,
    annotate: bool = False,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the samples on their two leading axes. Lines join the samples of one donor.

    Parameters
    ----------
    adata
        After `tl.compare_samples`.
    color
        A column that is constant within samples; by default the condition, which the map has not seen.
    annotate
        Whether to name the samples.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    params, samples = read_samples(adata, key)["params"], get.samples(adata, key=key)
    color = params["condition_key"] if color is None else color
    values = None if color is None else _column(samples, color)
    coordinates = np.pad(samples.obsm[Keys.of(key).coordinates], ((0, 0), (0, 2)))
    points, distances = coordinates[:, :2], samples.obsp[key]

    ax = axes(ax, height=3)
    style: dict[str, Any] = {"s": font_size(ax) ** 2 / 2, "edgecolors": "white", "linewidths": 0.4}
    if params["donor_key"] in samples.obs:
        donors = samples.obs.groupby(params["donor_key"], observed=True).indices.values()
        ax.add_collection(
            LineCollection([points[rows] for rows in donors], color=UNASSIGNED, lw=0.6, zorder=0)
        )
    if values is None:
        ax.scatter(*points.T, color=BLUE, **style)
    elif _is_continuous(values):
        scale = colormaps["viridis"].with_extremes(bad=UNASSIGNED)
        numbers = values.to_numpy(float, na_value=np.nan)
        colour_bar(
            ax,
            ax.scatter(points[:, 0], points[:, 1], c=numbers, cmap=scale, plotnonfinite=True, **style),
            literal(color),
        )
    else:
        colours = sample_colours(samples, values.name, params)
        ax.scatter(*points.T, color=[colours.get(label, UNASSIGNED) for label in values], **style)
        if 0 < len(colours) <= MOST_LABELS:
            _legend(ax, [(str(label), colour) for label, colour in colours.items()])
    if annotate:
        ax.margins(0.15)
        label_points(ax, points, np.arange(len(points)), samples.obs_names)
    shares = points.var(axis=0) / (np.square(distances).mean() / 2 or 1)
    ax.set(xticks=[], yticks=[], xlabel=f"axis 1 ({shares[0]:.0%})", ylabel=f"axis 2 ({shares[1]:.0%})")
    ax.set_aspect("equal", adjustable="datalim")
    return finish(ax, show)


def sample_distances(
    adata: AnnData,
    color: str | Iterable[str] | None = None,
    *,
    key: str = "wsv",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Show the distances between samples, with similar samples side by side and bars of annotation.

    Parameters
    ----------
    adata
        After `tl.compare_samples`.
    color
        Columns that are constant within samples, for a bar each; by default the condition and the batch.
        They play no part in the order. Numbers run from dark to light.
    key
        As in `tl.compare_samples`.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    params, samples = read_samples(adata, key)["params"], get.samples(adata, key=key)
    by_default = [
        name for name in (params["condition_key"], params["batch_key"]) if name and name in samples.obs
    ]
    columns = [_column(samples, name) for name in as_names(by_default if color is None else color)]
    order = tree_order(samples.obsp[key])

    ax = axes(ax, height=3.5)
    entries: list[tuple[str, str]] = []
    draw_map(ax, samples.obsp[key][np.ix_(order, order)])
    if samples.n_obs <= NAMED:
        name_columns(ax, samples.obs_names[order])
    for number, values in enumerate(columns):
        if _is_continuous(values):
            shades = ((values - values.min()) / (values.max() - values.min())).to_numpy(
                float, na_value=np.nan
            )
            pixels = colormaps["viridis"].with_extremes(bad=UNASSIGNED)(shades)
            ends = {f"{values.min():,.4g}": 0.0, f"{values.max():,.4g}": 1.0}
            colours = {label: to_hex(colormaps["viridis"](shade)) for label, shade in ends.items()}
        else:
            colours = sample_colours(samples, values.name, params, skip=len(entries))
            pixels = to_rgba_array([colours.get(label, UNASSIGNED) for label in values])
        if len(colours) <= MOST_LABELS:
            entries += [(f"{values.name}: {label}", colour) for label, colour in colours.items()]
        bar = ax.inset_axes((-1.5 * BAR * (number + 1), 0, 1.3 * BAR, 1), frame_on=False, yticks=[])
        bar.imshow(pixels[order, None], aspect="auto", interpolation="nearest")
        bar.set_xticks([0], [brief(values.name)], rotation=90, fontsize=font_size(ax))
        bar.tick_params(length=0, pad=2, grid_alpha=0)
    if entries:
        _legend(ax, entries)
    return finish(ax, show)


def sample_colours(samples: AnnData, name: Any, params: SampleParams, skip: int = 0) -> dict[Any, str]:
    """The object's own colours; or else grey for the control, orange for the case, and the palette's."""
    labels = samples.obs[name].astype("category").cat.categories
    if len(own := own_colours(samples, name)) >= len(labels):
        colours = dict(zip(labels, own, strict=False))
    elif name == params["condition_key"] and len(labels) == 2:
        colours = {label: GREY if str(label) == params["control"] else ORANGE for label in labels}
    else:
        colours = dict(zip(labels, palette(skip + len(labels))[skip:], strict=True))
    return {label: colour for label, colour in colours.items() if (samples.obs[name] == label).any()}


def _column(samples: AnnData, name: str) -> pd.Series:
    require(name, samples.obs.columns, "column that is constant within samples and is called")
    return samples.obs[name]


def _is_continuous(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_NUMBERS


def _legend(ax: Axes, entries: list[tuple[str, str]]) -> None:
    for label, colour in entries:
        # Matplotlib leaves out a label that begins with an underscore.
        ax.scatter([], [], s=font_size(ax) ** 2 / 2, color=colour, linewidths=0, label=f" {brief(label)}")
    legend(ax)
