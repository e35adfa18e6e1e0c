"""Read the coordinates that `use_rep` names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._matrices import in_memory
from .annotation import require

if TYPE_CHECKING:
    from anndata import AnnData


def read_coordinates(adata: AnnData, use_rep: str, rows: np.ndarray) -> np.ndarray:
    """Rows of `.obsm[use_rep]`. A cell that the representation left out has NaN throughout."""
    require(use_rep, adata.obsm, ".obsm key")
    stored = in_memory(adata.obsm[use_rep])
    chosen = sparse.csr_array(stored)[rows].toarray() if sparse.issparse(stored) else np.asarray(stored)[rows]
    coordinates = chosen.astype(np.float64).reshape(len(rows), -1)
    broken = ~np.isfinite(coordinates).all(axis=1) & ~np.isnan(coordinates).all(axis=1)
    if broken.any():
        raise ValueError(
            f"{broken.sum()} cells have NaN or infinite values in .obsm[{use_rep!r}]. "
            "Remove them, or leave use_rep out."
        )
    return coordinates
