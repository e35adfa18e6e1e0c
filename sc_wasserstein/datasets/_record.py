"""How a data set says where it came from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from anndata import AnnData


def record(
    adata: AnnData, name: str, copy: Literal["downloaded", "prepared", "simulated"], credit: str
) -> AnnData:
    """Fill `.uns["dataset"]`, unless the object has carried it here from an earlier download."""
    adata.uns.setdefault("dataset", {"name": name, "copy": copy, "credit": credit})
    return adata
