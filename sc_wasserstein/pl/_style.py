"""What all plots share: a panel one column wide, type that suits it, and the meaning of `show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import scanpy as sc

from ._grid import keep_in_cell, share_of_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar
    from matplotlib.legend import Legend

#: One column of a journal's page and the page's height, in inches.
COLUMN, PAGE = 3.4, 9
#: In points: the labels of a panel one column wide, and the least that can be read in print.
COLUMN_FONT, LEAST_FONT = 7, 5
#: Titles and the names of axes, relative to the other labels.
LARGER = 1.15
#: So small a figure needs more pixels than the user's others, to be read on a screen.
MAGNIFICATION = 1.5


def axes(ax: Axes | None, height: float, n_columns: float = 1) -> Axes:
    """The user's axes, or new ones in a figure so many columns wide and `height` inches high."""
    if ax is None:
        dpi = MAGNIFICATION * plt.rcParams["figure.dpi"]
        _, ax = plt.subplots(figsize=(n_columns * COLUMN, min(height, PAGE)), dpi=dpi, layout="constrained")
    size = font_size(ax)
    ax.tick_params(which="both", labelsize=size, pad=size / 3)
    ax.tick_params(length=size / 3)
    ax.grid(visible=False)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(LARGER * size)
        axis.get_offset_text().set_fontsize(size)
    return ax


def font_size(ax: Axes) -> float:
    """The size of labels in points. It follows the panel's width, up to the size in the user's style."""
    width = share_of_width(ax) * ax.figure.bbox.width / ax.figure.dpi
    suitable = max(COLUMN_FONT * width / COLUMN, LEAST_FONT + 1)
    return min(suitable, plt.rcParams["font.size"])


def title(ax: Axes, text: str) -> None:
    """Set the title, clear of any legend. Call it after `legend`."""
    size, key = font_size(ax), ax.get_legend()
    legend_height = 0 if key is None else key.get_window_extent().height * 72 / ax.figure.dpi
    ax.set_title(literal(text), fontsize=LARGER * size, y=1, pad=0.6 * size + legend_height)


def legend(ax: Axes, **options: Any) -> Legend:
    """Put the legend in a row or two above the panel, where it takes no width and hides no data."""
    n_entries = len(ax.get_legend_handles_labels()[0])
    return ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        fontsize=font_size(ax),
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.2,
        handletextpad=0.4,
        labelspacing=0.2,
        **{"ncols": 2 if n_entries == 4 else 3} | options,
    )


def colour_bar(ax: Axes, image: ScalarMappable, label: str, **options: Any) -> Colorbar:
    """A slim scale on the right, which moves with the panel and takes no room from any other."""
    size = font_size(ax)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0.2, 0.035, 0.6)), **options)
    bar.set_label(label, fontsize=size, labelpad=size / 3)
    bar.ax.tick_params(labelsize=size, length=size / 3, pad=size / 4)
    bar.ax.minorticks_off()
    bar.outline.set_linewidth(0.5)
    return bar


def finish(ax: Axes, show: bool | None, *parts: Axes) -> Axes | None:
    """As in scanpy: show the figure, or else return its axes. `parts` are other axes of the same panel."""
    keep_in_cell([ax, *parts])
    if sc.settings.autoshow if show is None else show:
        plt.show()
        return None
    return ax


def literal(label: Any) -> str:
    """A user's label, escaped so that matplotlib never reads it as a formula."""
    return str(label).replace("$", r"\$")
