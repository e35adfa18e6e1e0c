"""Many Sinkhorn divergences under a kernel of low rank, wherever that is both quicker and accurate enough.

This file finds K ≈ LLᵀ, chooses its rank, and cuts the pairs into tiles. The scaling itself is in `_tile.py`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from .._compiled import compiled
from .._components import leading_eigenpairs
from .._workers import spans
from ._lanes import HAS_WIDE_REGISTERS
from ._products import WIDTH, as_panels, index_arrays
from ._tile import LANES, Block, solve_tile

if TYPE_CHECKING:
    from scipy import sparse

    from .._workers import Workers
    from ._self_transport import SelfTransport

RANKS = (8, 16, 24, 32, 48)
#: Directions in which the features are sought, beyond their number.
OVERSAMPLING = 16
#: The share of a bin's mass that stays in place in its self-transport, but not under LLᵀ, over `tol`.
MAX_MISSED = 15
#: The fixed work of a half-step, as extra bins: under the full kernel, and under the low-rank one.
FULL_OVERHEAD, LOW_RANK_OVERHEAD = 50, 20
#: The work of a bin's division and logarithm, as extra features.
SCALING_OVERHEAD = 12
#: How quickly a tile multiplies, over the full kernel. Only the tile gains from wider registers, as the
#: full kernel waits for memory.
LOW_RANK_SPEED = 1.4 if HAS_WIDE_REGISTERS else 1.0
#: A pair that is abandoned starts again, so a tile runs on until its pairs are worth this share of its work.
ABANDON_SHARE = 1 / 16


@dataclass(frozen=True)
class KernelChoice:
    """Which pairs one call solved at which rank, for the next under nearly the same cost to follow.

    A pair that changed between the two kernels would jump by its error. An iteration would take the
    largest such jump for its residual, and might never stop.
    """

    order: np.ndarray
    rank: int
    solved: np.ndarray


@dataclass(frozen=True)
class LowRankScaling:
    """Histograms under one kernel in single precision, and the accuracy that is asked of them."""

    histograms: sparse.csr_array
    own: SelfTransport
    kernel: np.ndarray
    #: From `self_rates`.
    rates: np.ndarray
    #: A value of S / ε is accurate enough within `tol` × (itself + `floor`).
    tol: float
    floor: float

    def solve(
        self,
        values: np.ndarray,
        unsolved: np.ndarray,
        epsilon: float,
        earlier: KernelChoice | None,
        workers: Workers,
    ) -> KernelChoice | None:
        """Fill in those of the `unsolved` pairs of `values` that it can, and mark them as solved.

        With an `earlier` choice, it takes up no pair that it did not solve then.
        """
        if earlier is None:
            # A tile takes as long as its slowest pair, so the slow histograms are put together.
            order = np.argsort(self.rates, kind="stable")
            features = self._quickest_features(order, unsolved)
            if features is None:
                return None
            is_covered = self._is_covered(features)
            wanted = unsolved & is_covered & is_covered[:, None]
            order = order[np.argsort(~is_covered[order], kind="stable")]  # the others would leave lanes idle
        else:
            order = earlier.order
            features = kernel_features(self.kernel, self.own.plan_weights, RANKS[-1])
            features = np.ascontiguousarray(features[:, : earlier.rank])
            wanted = unsolved & earlier.solved

        strips = spans(len(order), WIDTH)
        blocks = [self._block(np.resize(order[strip], WIDTH)) for strip in strips]
        strips.reverse()  # the longest first, so that the threads finish together
        tasks = (wanted[order[strip]][:, order[: strip.stop]] for strip in strips)
        # Tiles that were worth their work stay in, though a few of their pairs have dropped out.
        min_share = 1.0 if earlier is None else ABANDON_SHARE
        shared = blocks, features, self.tol, self.floor, min_share
        results = workers.map(_solve_strip, tasks, *shared, label="Sinkhorn (low rank)", total=len(strips))
        for found, strip in zip(results, strips, strict=True):
            _enter(epsilon * found, order[strip], order[: strip.stop], values, unsolved)
        return KernelChoice(order, features.shape[1], solved=wanted & ~unsolved)

    def _quickest_features(self, order: np.ndarray, unsolved: np.ndarray) -> np.ndarray | None:
        """As many features as leave the least work on a trial tile, or none if the full kernel does."""
        n_partners = np.count_nonzero(unsolved, axis=1)
        counts = np.cumsum(n_partners[order])
        n_pairs = counts[-1] // 2
        sample = order[np.searchsorted(counts, np.linspace(1, counts[-1], 2 * WIDTH))]
        rows, columns = sample[::2], sample[1::2]
        size = np.diff(self.histograms.indptr)[sample].mean()
        if n_pairs < max(WIDTH**2, len(RANKS) * _tile_work(size, size, RANKS[0])):
            return None

        features = kernel_features(self.kernel, self.own.plan_weights, RANKS[-1])
        trial = self._block(rows), self._block(columns)
        wanted = unsolved[np.ix_(rows, columns)]
        best, least_work = None, float(WIDTH**2)
        for rank in RANKS:
            work = _tile_work(size, size, rank)
            if work >= least_work:
                break
            leading = np.ascontiguousarray(features[:, :rank])
            is_covered = self._is_covered(leading)
            covered = wanted & is_covered[rows, None] & is_covered[columns]
            found = solve_tile(*trial, covered, leading, self.tol, self.floor, ABANDON_SHARE * work)
            # A trial has too few histograms to tell how many are covered.
            share_covered = np.average(is_covered, weights=n_partners) ** 2
            share_solved = np.isfinite(found).sum() / max(covered.sum(), 1)
            work += wanted.sum() * (1 - share_covered * share_solved)
            if work < least_work:
                best, least_work = leading, work
        return best

    def _is_covered(self, features: np.ndarray) -> np.ndarray:
        """Which histograms have no isolated bin that the features miss. Such a bin's scaling is huge."""
        weights = self.own.plan_weights
        unexplained = abs(1 - np.vecdot(features, features))
        missed = weights.data * unexplained[weights.indices]
        return np.maximum.reduceat(missed, weights.indptr[:-1]) < MAX_MISSED * self.tol

    def _block(self, rows: np.ndarray) -> Block:
        scalings = self.own.scalings[rows]
        masses = self.histograms[rows].data.astype(np.float32)
        smoothed = as_panels(self.own.smoothed[rows].T, LANES)
        return Block(*index_arrays(scalings), masses, scalings.data, smoothed, self.rates[rows])


def kernel_features(kernel: np.ndarray, plan_weights: sparse.csr_array, rank: int) -> np.ndarray:
    """L, whose columns are the features, in order of importance, by two power steps and Nyström's formula.

    Bins count as they do in the self-transport plans, so that those which the kernel isolates get
    columns of their own.
    """
    roots = np.sqrt(plan_weights.mean(axis=0), dtype=kernel.dtype)[:, None]
    start = np.random.default_rng(0).standard_normal((len(kernel), rank + OVERSAMPLING), kernel.dtype)
    images = kernel @ (roots * start)
    for _ in range(2):
        basis = roots * linalg.qr(roots * images, mode="economic", check_finite=False)[0]
        images = kernel @ basis
    eigenvalues, vectors = leading_eigenpairs(basis.T @ images, rank)
    features = images @ (vectors / np.sqrt(eigenvalues))
    return np.pad(features, [(0, 0), (0, rank - len(eigenvalues))])


def _solve_strip(
    wanted: np.ndarray, blocks: list[Block], features: np.ndarray, tol: float, floor: float, min_share: float
) -> np.ndarray:
    """S / ε from one block to the histograms before each of its own. It is NaN where it is not accurate.

    A tile is left out unless its pairs are worth `min_share` of its work.
    """
    n_rows, n_columns = wanted.shape
    n_earlier = n_columns - n_rows
    first = blocks[n_earlier // WIDTH]
    wanted = np.pad(np.tril(wanted, n_earlier - 1), (0, WIDTH - n_rows))
    values = np.full(wanted.shape, np.nan, np.float32)
    for columns, second in zip(spans(wanted.shape[1], WIDTH), blocks, strict=False):
        work = _tile_work(len(first.bins) / WIDTH, len(second.bins) / WIDTH, features.shape[1])
        tile = wanted[:, columns]
        if np.count_nonzero(tile) > min_share * work:
            values[:, columns] = solve_tile(first, second, tile, features, tol, floor, ABANDON_SHARE * work)
    return values[:n_rows, :n_columns]


@compiled()
def _enter(
    found: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, unsolved: np.ndarray
) -> None:
    """Copy what is finite in `found` to these rows and columns of `values`, and mark it as solved."""
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            if np.isfinite(found[i, j]):
                values[row, column] = values[column, row] = found[i, j]
                unsolved[row, column] = unsolved[column, row] = False


def _tile_work(size_a: float, size_b: float, rank: int) -> float:
    """How many pairs with supports of these sizes the full kernel solves in the time that a tile takes."""
    full = (size_a + FULL_OVERHEAD) * (size_b + FULL_OVERHEAD)
    low_rank = ((size_a + size_b) / 2 + LOW_RANK_OVERHEAD) * (rank + SCALING_OVERHEAD)
    return WIDTH**2 * low_rank / full / LOW_RANK_SPEED
