"""Labels that do not cover each other: in a column beside a plot, or scattered among its points."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from sklearn.isotonic import isotonic_regression

from ._style import literal

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from matplotlib.axes import Axes

LEADER: dict[str, Any] = {"arrowstyle": "-", "color": "#666666", "linewidth": 0.5, "shrinkB": 0}
POINT_LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "ha": "center",
    "va": "center",
    "fontsize": "small",
    "path_effects": [withStroke(linewidth=2, foreground="white")],
    "bbox": {"pad": 0, "facecolor": "none", "edgecolor": "none"},  # where the leader starts
    "arrowprops": LEADER | {"shrinkA": 0, "color": "black"},
    "in_layout": False,
}
N_DIRECTIONS = 16
#: From one line of text to the next, in font sizes.
LEADING = 1.35


def small_font() -> float:
    """The size of labels in points, which follows the user's style."""
    return FontProperties(size="small").get_size_in_points()


def label_edge(ax: Axes, x: float, heights: np.ndarray, labels: Sequence[Any]) -> None:
    """Label places on a vertical line beside the axes, from the top down, moving crowded labels apart.

    `x` and the descending `heights` are fractions of the axes. Labels go on the outer side.
    """
    lines = LEADING * len(labels)
    room = ax.bbox.height * 72 / ax.figure.dpi
    size = min(small_font(), room / lines)
    # The least total displacement that leaves a line between neighbours is an isotonic regression.
    step = LEADING * size / room
    stack = step * np.arange(len(labels))
    places = isotonic_regression(heights + stack, y_min=min(stack[-1], 1), y_max=1, increasing=False) - stack
    is_left = x < 0.5
    for label, height, place in zip(labels, heights, places, strict=True):
        ax.annotate(
            literal(label),
            (x, height),
            (-12 if is_left else 12, place),
            xycoords="axes fraction",
            textcoords=("offset points", "axes fraction"),
            ha="right" if is_left else "left",
            va="center",
            fontsize=size,
            arrowprops=LEADER | {"relpos": (is_left, 0.5), "patchA": None},
        )


def label_points(ax: Axes, points: np.ndarray, labelled: np.ndarray, labels: Iterable[Any]) -> None:
    """Label `points[labelled]` in turn, each close by and over few points. One with no room goes without.

    Call this last, since it depends on the final size and limits of the axes.
    """
    ax.figure.figure.draw_without_rendering()
    pixels, line = ax.transData.transform(points), small_font() * ax.figure.dpi / 72
    # Boxes to keep clear of, as centres and half-sizes: the labelled points, then leaders and labels.
    centres, halves = pixels[labelled], np.zeros((len(labelled), 2))
    for index, label in zip(labelled, labels, strict=True):
        text = ax.annotate(literal(label), points[index], (0, 0), **POINT_LABEL)
        half = np.array(text.get_window_extent().size) / 2 + line / 6
        offsets = _around(half, line)
        places = pixels[index] + offsets
        is_inside = ((places - half > ax.bbox.min) & (places + half < ax.bbox.max)).all(axis=1)
        leaders = np.linspace(pixels[index], places, 12)
        crossings = sum(_overlaps(along, centres, halves) for along in leaders)
        is_free = is_inside & (crossings + _overlaps(places, centres, half + halves) == 0)
        if not is_free.any():
            text.remove()
            continue
        cost = np.sqrt(_overlaps(places, pixels, half)) + np.arange(len(places)) // N_DIRECTIONS * 0.4
        best = np.where(is_free, cost, np.inf).argmin()
        text.set_position(offsets[best] * 72 / ax.figure.dpi)
        centres = np.vstack([centres, leaders[:, best], places[best]])
        halves = np.vstack([halves, np.zeros_like(leaders[:, best]), half])


def _around(half: np.ndarray, line: float) -> np.ndarray:
    """Centres for a box of half-size `half` in rings around a point, the nearest first."""
    directions = np.exp(2j * np.pi * np.arange(N_DIRECTIONS) / N_DIRECTIONS).view(float).reshape(-1, 2)
    touching = half * directions / abs(directions).max(axis=1, keepdims=True)
    return np.vstack([touching + gap * line * directions for gap in (0.5, 1, 1.6, 2.3, 3, 4)])


def _overlaps(places: np.ndarray, others: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each place, how many of `others` are within `reach` both across and up."""
    return (abs(places[:, None] - others) < reach).all(axis=2).sum(axis=1)
