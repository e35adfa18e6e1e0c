"""Put counts and logarithms of any depth on one scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._expression import log_normalise

if TYPE_CHECKING:
    from .._expression import Expression

#: In molecules. With scanpy's 1, a single molecule weighs less in a shallow cell than in a deep one,
#: and depth becomes an axis. A larger value keeps low counts in proportion.
PSEUDOCOUNT = 3


@dataclass(frozen=True)
class Normalisation:
    """log(1 + x / pseudocount), where x is linear expression."""

    #: What x sums to in each row. `None` leaves rows as they are, for logarithms of only some genes.
    depth: float | None
    pseudocount: float

    @classmethod
    def fit(cls, sample: sparse.csr_array, *, is_counts: bool, denoise: bool) -> Normalisation:
        """Read the scale from `sample`, which has no empty row."""
        linear = _linear(sample, is_counts)
        totals = linear @ np.ones(linear.shape[1])
        depth = float(np.median(totals))
        is_whole = is_counts or np.allclose(totals, depth, rtol=0.01)
        # A row's smallest value is one molecule, which undoes a target sum such as 10,000.
        molecule = max(float(np.median(np.minimum.reduceat(linear.data, linear.indptr[:-1]))), 1)
        return cls(depth if is_whole else None, PSEUDOCOUNT * molecule if denoise else 1.0)

    def __call__(self, block: sparse.csr_array, *, is_counts: bool) -> sparse.csr_array:
        linear = _linear(block, is_counts)
        if self.depth is None:
            return (linear / self.pseudocount).log1p().astype(np.float32)
        return log_normalise(linear, self.depth / self.pseudocount)

    def check(self, expression: Expression) -> None:
        """Refuse new rows that cannot be put on this scale."""
        if expression.is_counts and self.depth is None:
            raise ValueError(
                "These are counts, but the reference held logarithms whose depth is unknown. "
                "Log-normalise them as the reference was."
            )


def _linear(block: sparse.csr_array, is_counts: bool) -> sparse.csr_array:
    return block if is_counts else block.expm1()
