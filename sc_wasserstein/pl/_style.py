"""What all plots share: axes, colours, literal labels and the meaning of `show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import matplotlib.pyplot as plt
import scanpy as sc
from matplotlib import colormaps
from matplotlib.colors import to_hex

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

Drawn = TypeVar("Drawn")


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or new ones in a figure of this size in inches."""
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def finish(drawn: Drawn, show: bool | None) -> Drawn | None:
    """As in scanpy: show the figure, or else return its axes."""
    if sc.settings.autoshow if show is None else show:
        plt.show()
        return None
    return drawn


def literal(label: Any) -> str:
    """A user's label, escaped so that matplotlib never reads it as a formula."""
    return str(label).replace("$", r"\$")


def palette(n: int) -> Sequence[str]:
    """`n` colours, the same as scanpy's for up to 102."""
    ten = [to_hex(colour) for colour in colormaps["tab10"].colors]  # type: ignore[attr-defined]
    for colours in (ten, sc.pl.palettes.default_20, sc.pl.palettes.default_28, sc.pl.palettes.default_102):
        if n <= len(colours):
            break
    return [colours[i % len(colours)] for i in range(n)]


def label_colours(adata: AnnData, key: str) -> dict[Any, str]:
    """The colour of each category of `.obs[key]`: the object's own if it has them."""
    categories = adata.obs[key].astype("category").cat.categories
    colours = adata.uns.get(f"{key}_colors", ())
    return dict(
        zip(
            categories, colours if len(colours) >= len(categories) else palette(len(categories)), strict=False
        )
    )
