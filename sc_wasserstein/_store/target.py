"""The object that a result is written into."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._read.annotation import require_one_modality

if TYPE_CHECKING:
    from anndata import AnnData


def writable(adata: AnnData, *, copy: bool = False) -> AnnData:
    """The object that a result will go into: `adata`, or its copy in memory."""
    require_one_modality(adata)
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.isbacked and adata.is_view:
        raise ValueError("A view of a backed file cannot hold results. Call .to_memory() on it first.")
    return adata
