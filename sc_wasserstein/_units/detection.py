"""Decide the units of a matrix: from the user's word, or else from the values themselves."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from .._limits import sample
from .levels import (
    bends,
    has_blurred_doubles,
    last_digit,
    lowest_levels,
    repeats,
    was_normalised_with_more_genes,
)
from .record import PANEL_GENES, Units, row_totals

if TYPE_CHECKING:
    from scipy import sparse

StatedUnits = Literal["counts", "ln", "log2", "log10", "intensities", "measurements"]
BASES = {"ln": np.e, "log2": 2.0, "log10": 10.0}
#: No logarithm of expression is this large.
LARGEST_LOGARITHM = 50
#: The cells whose lowest levels are read, and the share of them that is more than chance.
CELLS_EXAMINED, CHANCE = 2000, 0.02
#: As logarithms, values this large, and this many times the typical one, would span over four decades.
WIDE_RANGE, WIDE_RATIO = 15, 10
#: With this many genes, a cell's total measures its depth, whatever was dropped after normalising.
MOST_OF_A_TRANSCRIPTOME = 8000
HOW_TO_STATE = "units='counts', 'ln', 'log2', 'log10', 'intensities' or 'measurements'"


def decide_units(
    cells: sparse.csr_array,
    stated: StatedUnits | None = None,
    *,
    is_signed: bool = False,
    is_integer: bool = False,
    has_other_features: bool = False,
    recorded_base: float | None = None,
) -> Units:
    """The units of a matrix, of which `cells` are some rows that are not empty.

    The flags describe the whole matrix, of which features that are not genes have been left out.
    `recorded_base` is a base that its history claims, which counts only if the values are logarithms
    and do not show their own.
    """
    if stated is not None:
        units = _as_stated(stated, is_signed)
    elif is_signed or cells.shape[0] == 0:
        units = Units("measurements")
    elif is_integer:
        units = Units("counts")
    else:
        units = _detect(cells[sample(cells.shape[0], CELLS_EXAMINED, seed=0)], recorded_base)
    if units.kind == "measurements" or is_signed or cells.shape[0] == 0:
        return units
    _require_plausible(units, cells)
    # Size factors that counted other features are no measure of the genes' depth.
    may_be_subset = not has_other_features and cells.shape[1] < MOST_OF_A_TRANSCRIPTOME
    return _with_depth(units, cells, may_be_subset)


def _require_plausible(units: Units, cells: sparse.csr_array) -> None:
    largest = cells.data.max()
    if units.kind == "logarithms" and largest * np.log(units.base) > LARGEST_LOGARITHM:
        raise ValueError(
            f"Values reach {largest:.4g}, too large for {units}. Either some cells are in other units "
            f"than the rest, or these are not the units: pass {HOW_TO_STATE}."
        )


def _as_stated(stated: StatedUnits, is_signed: bool) -> Units:
    if stated not in get_args(StatedUnits):
        raise ValueError(f"There are no units {stated!r}. Pass {HOW_TO_STATE}, or None to detect them.")
    if is_signed and stated not in ("intensities", "measurements"):
        raise ValueError(f"Some values are negative, which units={stated!r} rules out. Leave units out.")
    if stated in ("counts", "intensities", "measurements"):
        return Units(stated)
    return Units("logarithms", BASES[stated])


def _detect(cells: sparse.csr_array, recorded_base: float | None) -> Units:
    """Trust the cells' lowest levels; without those, a sum that all cells share; and then the range."""
    bend = bends(cells)
    is_fractional = np.logical_or.reduceat(cells.data != np.rint(cells.data), cells.indptr[:-1])
    if last_digit(cells.data) == 0.1:  # so coarse a grid fits other units by chance, in many cells at once
        bend[is_fractional] = np.nan
    is_unread = np.isnan(bend) & is_fractional & np.isfinite(lowest_levels(cells, 3)[2])
    # Where levels are blurred or missing, a few cells fit other units by chance. Elsewhere none do.
    readings = _readings(bend, least=3 if is_unread.mean() < CHANCE else max(CHANCE * len(bend), 3))
    if is_unread.mean() > 0.25 or not readings:
        unread = cells[is_unread] if readings else cells
        guess = _from_sums(unread) or _from_rounded_levels(unread) or _from_range(unread, recorded_base)
        # The range tells logarithms from linear values, and no more.
        if not any((units.kind == "logarithms") == (guess.kind == "logarithms") for units in readings):
            readings[guess] = is_unread.mean()
    if len(readings) > 1:
        shares = " and ".join(f"{share:.1%} like {units}" for units, share in readings.items())
        raise ValueError(
            f"The cells are not all in the same units: {shares}. That happens when objects are joined "
            "after only some were transformed. Join their counts instead or, if they do agree, "
            f"pass {HOW_TO_STATE}."
        )
    return next(iter(readings))


def _readings(bend: np.ndarray, least: float) -> dict[Units, float]:
    """The units that the cells' levels show at `least` so often, each with its share of the cells."""
    readings = {}
    while not np.isnan(bend).all():
        typical = np.nanquantile(bend, 0.5, method="lower")
        agrees = abs(bend - typical) <= 0.2 * typical
        if agrees.sum() >= least:
            units = Units("logarithms", _base(np.median(bend[agrees]))) if typical else Units("counts")
            readings[units] = agrees.mean()
        bend = np.where(agrees, np.nan, bend)
    return readings


def _base(bend: float) -> float:
    """The base with this natural logarithm; a usual one, if it is within rounding."""
    usual = (base for base in BASES.values() if np.isclose(np.log(base), bend, rtol=0.02))
    return next(usual, round(float(np.exp(bend)), 3))


def _from_sums(cells: sparse.csr_array) -> Units | None:
    """The units, if any, in which every cell has the same linear total."""
    candidates = [Units("counts")]
    if cells.data.max() * np.log(10) < 80:  # beyond that, single precision overflows
        candidates += [Units("logarithms", base) for base in BASES.values()]
    spreads = {units: _spread(row_totals(units.linear(cells))) for units in candidates}
    best = min(spreads, key=lambda units: spreads[units])
    # Logarithms are often saved to a few decimals, and undoing them enlarges the error.
    tolerance = 1e-4 if best.kind == "counts" else 0.02
    return best if cells.shape[0] > 1 and spreads[best] < tolerance else None


def _spread(totals: np.ndarray) -> float:
    return float(np.ptp(totals) / totals.max())


def _from_rounded_levels(cells: sparse.csr_array) -> Units | None:
    """The usual units, if any, in which the cells' levels are 1 : 2 : 3 as far as their last digit tells."""
    levels, digit = lowest_levels(cells, 3), last_digit(cells.data)
    # Any values that reach down to their last digit have those ratios.
    is_telling = np.isfinite(levels[2]) & (levels[0] > 1.5 * digit)
    if is_telling.mean() < 0.5 or not repeats(levels[0], cells):
        return None
    levels = levels[:, is_telling]
    multiples = np.arange(1, 4)[:, None]
    expected = {Units("counts"): multiples * levels[2] / 3}
    for base in BASES.values() if levels.max() < LARGEST_LOGARITHM else ():
        expected[Units("logarithms", base)] = np.log1p(multiples * (base ** levels[2] - 1) / 3) / np.log(base)
    misfits = {units: np.median(np.linalg.norm(found - levels, axis=0)) for units, found in expected.items()}
    best = min(misfits, key=lambda units: misfits[units])
    return best if misfits[best] < digit else None


def _from_range(cells: sparse.csr_array, recorded_base: float | None) -> Units:
    largest, typical = cells.data.max(), np.median(cells.data)
    is_mostly_zero = cells.nnz < cells.shape[0] * cells.shape[1] / 2
    if largest > LARGEST_LOGARITHM:
        # Cytometry has few features, and hardly any zeros.
        is_sequenced = cells.shape[1] >= PANEL_GENES and cells.nnz < 0.9 * cells.shape[0] * cells.shape[1]
        return Units("counts" if is_mostly_zero or is_sequenced else "intensities")
    is_wide = largest > max(WIDE_RANGE, WIDE_RATIO * typical)
    if is_mostly_zero and (is_wide or has_blurred_doubles(cells)):
        return Units("counts")
    return Units("logarithms", recorded_base or np.e)


def _with_depth(units: Units, cells: sparse.csr_array, may_be_subset: bool) -> Units:
    """Add how many molecules a cell has, and what one of them is worth."""
    linear = units.linear(cells)
    totals = row_totals(linear)
    median_total = float(np.median(totals))
    step = _common_step(linear.data) if units.kind == "counts" else None
    is_rounded = step == 1 and _from_rounded_levels(cells[:CELLS_EXAMINED]) == units
    if step is not None and not is_rounded:
        return replace(
            units, depth=median_total / step, molecule=step, totals_are_depth=True, is_discrete=True
        )

    # A cell's smallest value is one molecule, if it repeats. In imputed data it does not, and says nothing.
    (smallest,) = lowest_levels(linear, 1)
    shows_molecules = repeats(smallest, linear)

    if units.kind != "logarithms" or np.allclose(totals, median_total, rtol=0.01):
        totals_are_depth = True
    else:
        is_subset = may_be_subset and was_normalised_with_more_genes(smallest, totals)
        totals_are_depth = shows_molecules and not is_subset
    molecule = median_total / np.median(totals / smallest) if totals_are_depth else np.median(smallest)
    molecule = float(molecule if shows_molecules else max(molecule, 1))
    return replace(
        units, depth=median_total / molecule, molecule=molecule, totals_are_depth=bool(totals_are_depth)
    )


def _common_step(values: np.ndarray) -> float | None:
    """The value of which all are whole multiples, if there is one."""
    for candidate in (float(values.min()), 1.0):
        multiples = values / np.float32(candidate)
        # Beyond a million, every number in single precision is nearly whole.
        if np.median(multiples) < 1e6 and np.allclose(multiples, np.rint(multiples), rtol=1e-6, atol=1e-3):
            return 1.0 if np.isclose(candidate, 1) else candidate
    return None
