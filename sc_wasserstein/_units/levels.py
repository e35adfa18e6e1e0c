"""Read a cell's units from its three lowest values.

Sequencing finds many genes once, twice and three times in a cell. Whatever size factor follows,
those levels stay in the ratios 1 : 2 : 3, and a logarithm bends them by an amount that gives its base.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

#: Values within this ratio of each other are one level.
SAME_LEVEL = 1.001
#: The natural logarithms of the smallest and the largest base that is believed.
LEAST_BEND, MOST_BEND = 0.1, 5.0


def lowest_levels(cells: sparse.csr_array, n_levels: int) -> np.ndarray:
    """For each of `n_levels`, its value in each cell; infinite in a cell with fewer. No cell may be empty."""
    values, levels = cells.data, []
    for _ in range(n_levels):
        levels.append(np.minimum.reduceat(values, cells.indptr[:-1]))
        is_higher = values > np.repeat(SAME_LEVEL * levels[-1], np.diff(cells.indptr))
        values = np.where(is_higher, values, np.inf)
    return np.array(levels, dtype=np.float64)


def repeats(lowest: np.ndarray, cells: sparse.csr_array) -> bool:
    """Whether most cells have their `lowest` value more than once, so that it is one molecule."""
    is_lowest = cells.data <= np.repeat(SAME_LEVEL * lowest, np.diff(cells.indptr))
    return bool(np.median(np.add.reduceat(is_lowest, cells.indptr[:-1], dtype=int)) > 1)


def last_digit(values: np.ndarray) -> float:
    """The worth of the last decimal to which all values were rounded, or zero if they were not."""
    digits = (10.0**-n for n in range(4) if np.allclose(values, values.round(n), rtol=1e-6, atol=0))
    return next(digits, 0.0)


def lower_quartiles(cells: sparse.csr_array) -> np.ndarray:
    """Of each cell's values that are not zero."""
    rows = np.split(cells.data, cells.indptr[1:-1])
    return np.array([np.partition(row, len(row) // 4)[len(row) // 4] for row in rows], dtype=np.float64)


def bends(cells: sparse.csr_array) -> np.ndarray:
    """For each cell, the t at which its levels are log(1 + k·molecule) / t, for k = 1, 2 and 3.

    So t is 0 for linear values, and the natural logarithm of the base for logarithms. It is NaN
    where no t fits.
    """
    levels = lowest_levels(cells, 3)
    has_levels = np.isfinite(levels[2])
    one, two, three = levels[:, has_levels]

    # The ratio of the second level to the first, once unbent, rises with t. Bisect for a ratio of 2.
    low, width = np.zeros(len(one)), MOST_BEND
    for _ in range(24):
        width /= 2
        low += width * (_unbent_ratio(two, one, low + width) < 2)
    bend = np.where(low < LEAST_BEND, 1e-30, low)
    misfit = abs(_unbent_ratio(two, one, bend) - 2) + abs(_unbent_ratio(three, one, bend) - 3)

    found = np.full(cells.shape[0], np.nan)
    found[has_levels] = np.where(misfit < 1e-3, np.where(low < LEAST_BEND, 0, low), np.nan)
    return found


def _unbent_ratio(upper: np.ndarray, lower: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """expm1(bend·upper) / expm1(bend·lower), without overflow."""
    growth = np.exp(np.minimum(bend * (upper - lower), 50))
    return growth * np.expm1(-bend * upper) / np.expm1(-bend * lower)


def has_blurred_doubles(cells: sparse.csr_array) -> bool:
    """Whether values gather at about one molecule and at twice that, with few between.

    Counts do so even after ambient molecules were taken off. A logarithm puts its second level between.
    """
    one = np.quantile(cells.data, 0.25)
    ratios = cells.data / one
    between = np.mean((ratios > 1.35) & (ratios < 1.7))
    doubles = np.mean((ratios > 1.85) & (ratios < 2.2))
    # The logarithms of values far below one are nearly linear.
    return bool(0.5 < one <= 1 and doubles > max(3 * between, 0.02))


def was_normalised_with_more_genes(molecules: np.ndarray, totals: np.ndarray) -> bool:
    """Whether cells were divided by totals that counted more molecules than they now have.

    `molecules` holds the linear value of one in each cell, and `totals` each cell's linear sum.
    Totals are whole numbers, so the size factors that come from them are evenly stepped.
    """
    factors = np.sort(1 / molecules)
    gaps = np.diff(factors)
    gaps = gaps[gaps > 5e-6 * factors[1:]]  # the rest are equal, but for rounding
    if len(gaps) == 0:
        return False
    steps = gaps / gaps.min()
    steps = steps[steps < 20]
    is_stepped = len(steps) >= 5 and np.mean(abs(steps - np.rint(steps)) < 0.1) > 0.9
    target_sum = 1 / gaps.min()
    return bool(is_stepped and totals.max() < 0.99 * target_sum)
