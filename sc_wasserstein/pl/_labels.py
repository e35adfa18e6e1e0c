"""Labels that do not cover each other: along an axis, in a column beside a plot, or among its points.

A panel's size is final only when it is drawn, so that is when they are arranged.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from sklearn.isotonic import isotonic_regression

from ._style import LEAST_FONT, font_size, literal

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.text import Annotation

LEADER: dict[str, Any] = {"arrowstyle": "-", "color": "#666666", "linewidth": 0.4, "shrinkB": 0}
POINT_LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "ha": "center",
    "va": "center",
    "path_effects": [withStroke(linewidth=2, foreground="white")],
    "bbox": {"pad": 0, "facecolor": "none", "edgecolor": "none"},  # where the leader starts
    "arrowprops": LEADER | {"shrinkA": 0, "color": "black"},
    "in_layout": False,
}
N_DIRECTIONS = 16
#: From one line of text to the next, in font sizes.
LEADING = 1.15
#: The longest label, in characters, that is left whole.
LONGEST = 28
#: The characters that fit across a panel.
LINE = 44


class _BeforeDrawing(Artist):
    """Draws nothing, but calls a function before anything else in its panel is drawn."""

    def __init__(self, arrange: Callable[[], None]) -> None:
        super().__init__()
        self.arrange = arrange
        self.set(zorder=-np.inf, in_layout=False)

    def draw(self, renderer: Any) -> None:
        self.arrange()


def brief(label: Any) -> str:
    """A user's label as text, without the middle of one so long that it would leave the panel no room."""
    text, half = str(label), LONGEST // 2
    return literal(text if len(text) <= LONGEST else f"{text[:half]}…{text[1 - half :]}")


def name_rows(ax: Axes, labels: Iterable[Any]) -> None:
    """Name the rows at 0, 1, … from the top down. Where they are crowded, the type shrinks."""
    names = [brief(label) for label in labels]
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.add_artist(_BeforeDrawing(partial(_fit_names, ax, ax.yaxis, font_size(ax))))


def name_columns(ax: Axes, labels: Iterable[Any], *, share_of_width: float = 0) -> None:
    """Name the columns at 0, 1, …. The names lie flat if they fit in this share of a panel's width."""
    names = [brief(label) for label in labels]
    is_flat = len(names) * (max(map(len, names)) + 1) <= share_of_width * LINE
    ax.set_xticks(range(len(names)), names, rotation=0 if is_flat else 90)
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.tick_params(axis="x", length=0)
    ax.add_artist(_BeforeDrawing(partial(_fit_names, ax, ax.xaxis, font_size(ax))))


def _fit_names(ax: Axes, axis: Axis, largest: float) -> None:
    """Shrink the names to fit. If they would be too small to read, show every second or third."""
    ticks = axis.get_major_ticks()
    length = ax.bbox.height if axis is ax.yaxis else ax.bbox.width
    room = length * 72 / ax.figure.dpi / max(len(ticks), 1) / LEADING
    stride = int(np.ceil(min(LEAST_FONT, largest) / room))
    for index, tick in enumerate(ticks):
        tick.label1.set(fontsize=min(largest, stride * room), alpha=float(index % stride == 0))


def label_edge(
    ax: Axes, x: float, heights: np.ndarray, labels: Sequence[Any], priority: np.ndarray
) -> list[Annotation]:
    """Label places on a vertical line beside the axes, from the top down, moving crowded labels apart.

    `x` and the descending `heights` are fractions of the axes. Labels go on the outer side. If not all
    fit, those of the least `priority` are left out.
    """
    size, is_left = font_size(ax), x < 0.5
    texts = [
        ax.annotate(
            brief(label),
            (x, height),
            (-size if is_left else size, height),
            xycoords="axes fraction",
            textcoords=("offset points", "axes fraction"),
            ha="right" if is_left else "left",
            va="center",
            fontsize=size,
            arrowprops=LEADER | {"relpos": (is_left, 0.5), "patchA": None, "shrinkA": 1},
        )
        for label, height in zip(labels, heights, strict=True)
    ]
    ax.add_artist(_BeforeDrawing(partial(_spread_out, ax, texts, heights, priority, size)))
    return texts


def _spread_out(
    ax: Axes, texts: list[Annotation], heights: np.ndarray, priority: np.ndarray, largest: float
) -> None:
    room = ax.bbox.height * 72 / ax.figure.dpi
    n_lines = max(int(room / LEADING / min(LEAST_FONT, largest)), 1)
    kept = np.sort(np.argsort(-priority, kind="stable")[:n_lines])
    size = min(largest, room / LEADING / len(kept))
    # The least total displacement that leaves a line between neighbours is an isotonic regression.
    stack = LEADING * size / room * np.arange(len(kept))
    raised = isotonic_regression(heights[kept] + stack, y_min=min(stack[-1], 1), y_max=1, increasing=False)
    for index, text in enumerate(texts):
        text.set(visible=index in kept, fontsize=size)
    for index, place in zip(kept, raised - stack, strict=True):
        texts[index].set_y(place)


def label_points(
    ax: Axes, points: np.ndarray, labelled: np.ndarray, labels: Iterable[Any]
) -> list[Annotation]:
    """Label `points[labelled]` in turn, each close by and over few points. One with no room is hidden."""
    texts = [
        ax.annotate(brief(label), points[index], (0, 0), fontsize=font_size(ax), **POINT_LABEL)
        for index, label in zip(labelled, labels, strict=True)
    ]
    ax.add_artist(_BeforeDrawing(partial(_find_room, ax, texts, points, labelled)))
    return texts


def _find_room(ax: Axes, texts: list[Annotation], points: np.ndarray, labelled: np.ndarray) -> None:
    pixels, pixels_per_point = ax.transData.transform(points), ax.figure.dpi / 72
    # Boxes to keep clear of, as centres and half-sizes: the labelled points, then leaders and labels.
    centres, halves = pixels[labelled], np.zeros((len(labelled), 2))
    for index, text in zip(labelled, texts, strict=True):
        text.set_visible(True)
        line = float(text.get_fontsize()) * pixels_per_point
        half = np.divide(Text.get_window_extent(text).size, 2) + line / 6
        offsets = _around(half, line)
        places = pixels[index] + offsets
        is_inside = ((places - half > ax.bbox.min) & (places + half < ax.bbox.max)).all(axis=1)
        leaders = np.linspace(pixels[index], places, 12)
        crossings = sum(_overlaps(along, centres, halves) for along in leaders)
        is_free = is_inside & (crossings + _overlaps(places, centres, half + halves) == 0)
        if not is_free.any():
            text.set_visible(False)
            continue
        free = np.flatnonzero(is_free)
        n_covered, ring = _overlaps(places[free], pixels, half), free // N_DIRECTIONS
        best = free[np.argmin(np.sqrt(n_covered) + 0.4 * ring)]
        text.set_position(offsets[best] / pixels_per_point)
        centres = np.vstack([centres, leaders[:, best], places[best]])
        halves = np.vstack([halves, np.zeros_like(leaders[:, best]), half])


def _around(half: np.ndarray, line: float) -> np.ndarray:
    """Centres for a box of half-size `half` in rings around a point, the nearest first."""
    angles = 2 * np.pi * np.arange(N_DIRECTIONS) / N_DIRECTIONS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    touching = half * directions / abs(directions).max(axis=1, keepdims=True)
    return np.vstack([touching + gap * line * directions for gap in (0.5, 1, 1.6, 2.3, 3, 4)])


def _overlaps(places: np.ndarray, others: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each place, how many of `others` are within `reach` both across and up."""
    across, up = (abs(places[:, [side]] - others[:, side]) < reach[..., side] for side in (0, 1))
    return (across & up).sum(axis=1)
