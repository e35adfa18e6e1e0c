"""Write files whole, or not at all."""

from __future__ import annotations

from contextlib import suppress
from io import BytesIO
from secrets import token_hex
from typing import TYPE_CHECKING

import anndata
import h5py

if TYPE_CHECKING:
    from pathlib import Path

    from anndata import AnnData


def as_h5ad(adata: AnnData) -> bytes:
    """The contents of a compressed .h5ad file. They are made in memory, as HDF5 crashes on a full disk."""
    adata.strings_to_categoricals()
    contents = BytesIO()
    with h5py.File(contents, "w") as file, anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file, "/", adata, dataset_kwargs={"compression": "gzip"})
    return contents.getvalue()


def write_whole(files: dict[Path, bytes]) -> None:
    """Write a draft of each file, and move them into place only once all are complete.

    Drafts are ordinary files in the same folder, so that they take its access rights. Whatever `tempfile`
    makes is private to its author, and on Windows so is anything that is made inside that.
    """
    drafts = {path: path.with_name(f".{token_hex(8)}.part") for path in files}
    try:
        for path, draft in drafts.items():
            draft.write_bytes(files[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OSError(f"Could not write {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):  # it has been moved, or was never made
                draft.unlink()
