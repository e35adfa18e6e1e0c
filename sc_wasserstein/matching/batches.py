"""Which batch each cell is from, and what follows from that alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._limits import sample

#: A sample holds this many cells of each batch, as far as the batch and the sample's size allow.
CELLS_PER_BATCH = 200


@dataclass(frozen=True)
class Pairing:
    """The positions of the cells that stand for one batch, and for all the others."""

    batch: int
    own: np.ndarray
    others: np.ndarray
    #: How much each of the others counts as a partner.
    masses: np.ndarray
    #: The share of the way to its matches that the batch goes, and its say in what all batches share.
    reach: float
    weight: float


@dataclass(frozen=True)
class Batches:
    """Each cell's batch, as a number below `n_batches`. Some numbers may have no cells."""

    codes: np.ndarray
    n_batches: int

    @classmethod
    def of(cls, codes: np.ndarray) -> Batches:
        return cls(codes, int(codes.max()) + 1)

    def __getitem__(self, rows: np.ndarray | slice) -> Batches:
        return replace(self, codes=self.codes[rows])

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.n_batches)

    def members(self) -> dict[int, np.ndarray]:
        """The ascending positions of the cells of each batch that has any."""
        groups = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes)[:-1])
        return {batch: rows for batch, rows in enumerate(groups) if len(rows)}

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Ascending positions of `size` random cells, and of up to as many more from the small batches."""
        drawn = sample(len(self.codes), size, seed)
        quota = int(np.clip(size // self.n_batches, 1, CELLS_PER_BATCH))
        is_short = self[drawn].sizes < quota
        extra = [rows[sample(len(rows), quota, seed)] for b, rows in self.members().items() if is_short[b]]
        return np.unique(np.concatenate([drawn, *extra]))

    def pairings(self, support: np.ndarray, size: int) -> list[Pairing]:
        """Each batch's first `size` cells against the others'. A batch counts as far as it has `support`."""
        support, shares, pairings = support + 1e-9, self.sizes / len(self.codes), []
        for batch, own in self.members().items():
            others = np.flatnonzero(self.codes != batch)[:size]
            # The others move too, so a large batch has less far to go.
            reach, weight = (
                support[batch] * (1 - shares[batch]),
                support[batch] * shares[batch] / (support @ shares),
            )
            if len(others):
                pairings.append(
                    Pairing(batch, own[:size], others, support[self.codes[others]], reach, weight)
                )
        return pairings

    def means(self, values: np.ndarray | sparse.csr_array) -> np.ndarray:
        """One row for each batch."""
        positions = self.codes, np.arange(len(self.codes))
        averaging = sparse.csr_array(
            (1 / self.sizes[self.codes], positions), (self.n_batches, len(self.codes))
        )
        means = averaging @ values
        return means.toarray() if sparse.issparse(means) else means

    def variance_between(self, values: np.ndarray | sparse.csr_array) -> np.ndarray:
        """For each column, the part of its variance that the batches' means explain."""
        means, shares = self.means(values), self.sizes / len(self.codes)
        return shares @ (means - shares @ means) ** 2
