"""Whether the conditions were sequenced so unequally that depth may pass for a shift."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._report import warn
from ..matching.batches import Batches

if TYPE_CHECKING:
    from .design import DonorDesign
    from .states import States
    from .values import Values

#: A ratio of the genes that are detected in like cells. It takes about twice the molecules.
UNEQUAL = 1.5


def check_depths(values: Values, design: DonorDesign, samples: Batches, states: States) -> None:
    """Shallow cells are put in the wrong state more often, and logarithms in `use_rep` fall with depth."""
    logs = np.log1p(values.expression.n_detected[values.rows])
    logs -= Batches.of(states.leaves).means(logs)[states.leaves]
    arms = design.pooling @ (samples.sizes * samples.means(logs)) / (design.pooling @ samples.sizes)
    ratio = np.exp(arms[design.is_case].mean() - arms[~design.is_case].mean())
    if not 1 / UNEQUAL < ratio < UNEQUAL:
        warn(
            f"The cases have {ratio:.2g} times as many genes in each cell as the controls. If that is "
            "sequencing depth, it may pass for a shift. To rule it out, start again from "
            "sc.pp.downsample_counts(adata, counts_per_cell=...)."
        )
