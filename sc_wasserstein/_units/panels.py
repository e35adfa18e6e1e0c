"""The units in which distances read a panel of proteins, whose background may reach below zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .detection import LARGEST_LOGARITHM
from .levels import lowest_levels, repeats
from .record import PANEL_GENES, Units

if TYPE_CHECKING:
    from scipy import sparse

#: No panel has more markers than this. Negative values among more come from scaling or a correction.
MOST_MARKERS = 500
#: Negative values are a background if they are the minority, and sum to under this share of the others.
#: After scaling, the two sums are equal.
BACKGROUND = 1 / 3


def is_background(cells: sparse.csr_array) -> bool:
    """Whether the negative values are noise about zero: various, and few and small beside the positive ones.

    Such noise leaves few values at exactly zero, where sequencing leaves most.
    """
    below, above = -cells.data[cells.data < 0], cells.data[cells.data > 0]
    is_noise = below.min(initial=np.inf) != below.max(initial=0) and cells.nnz > np.prod(cells.shape) / 2
    return bool(is_noise and len(below) < len(above) and below.sum() < BACKGROUND * above.sum())


def protein_units(units: Units) -> Units:
    """For features that are known to be proteins. A cell's total is then signal, and not its depth."""
    if units.kind == "counts":
        return Units("intensities", molecule=units.molecule)
    return Units("measurements") if units.kind == "logarithms" else units


def panel_units(cells: sparse.csr_array, units: Units, *, is_stated: bool) -> Units:
    """`units`, unless these `cells` look like cytometry: linear, or already after arcsinh."""
    below = -cells.data[cells.data < 0]
    is_large = units.kind == "measurements" and not is_stated and cells.max() > LARGEST_LOGARITHM
    if len(below) and (is_large or units.kind == "intensities"):
        # The width of the background stands for one molecule, as the cofactor of arcsinh does.
        return Units("intensities", molecule=max(float(np.median(below)), 1))
    if cells.shape[1] >= PANEL_GENES:
        return units
    if units.kind == "intensities":
        return Units("intensities")
    if units.kind == "logarithms" and not (is_stated or units.totals_are_depth):
        return units if repeats(lowest_levels(cells, 1)[0], cells) else Units("measurements")
    return units
