"""Map new cells on to a learned geometry."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from .._blas import one_blas_thread
from .._matrices import in_memory
from .._read.annotation import read_column, read_labels
from .._read.batches import as_names, numbered, read_batches, require_discrete
from .._read.gene_names import positions_of
from .._store.distances import Stored
from .._store.keys import UMAP, Keys
from .._store.mapping import UNKNOWN, Mapping, has_own_umap, require_room, write_mapping
from .._store.modules import read_modules, read_scorer
from .._store.query import read_query
from .._store.target import writable
from .._store.write_distances import require_free_for_batches
from .._workers import Workers
from ..matching.batches import Batches
from ..metric.mapping.labels import place_on
from ..metric.mapping.mapped import map_query

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    import pandas as pd
    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits
    from ..metric.mapping.query import Query


def map_cells(
    adata: AnnData,
    *,
    reference: AnnData,
    labels: str | Iterable[str] = (),
    batch_key: str | Sequence[str] | None = None,
    layer: str | None = None,
    units: StatedUnits | None = None,
    gene_symbols: str | None = None,
    n_neighbors: int = 15,
    key: str = "wsv",
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Client | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells in a reference's geometry, which stays as it is, and transfer its labels.

    The new cells are a new batch, whose offset is estimated from their matches in the reference. So
    map a sample's cells together: they may be of one type, or few, but a whole sample is placed best.
    The reference's own cells land on themselves. The result is an ordinary one, for any tool or plot.

    Parameters
    ----------
    adata
        The new cells: counts or log-normalised expression, of all genes or of a panel.
    reference
        After `tl.singular_vectors`. Its expression is not read, so it may be backed. If it was fitted
        with a `transform` other than `"auto"`, no offset is removed.
    labels
        Columns of `reference.obs` to transfer. Cells with no label, or `"unknown"`, take no part in that.
    batch_key
        Columns of `adata.obs`, if the new cells are of several batches. Each gets its own offset.
    layer
        Read this layer of `adata` instead of `.X`.
    units
        What the new cells' values are, if they should not be detected: see `tl.singular_vectors`.
    gene_symbols
        Match genes by this column of `.var`, in each of the two objects that has it, instead of by name.
    n_neighbors
        The number of reference cells that give a cell its place on the UMAP.
    key
        The `key_added` of the reference's singular vectors.
    key_added
        Replaces `"wsv"` in the names of the slots. By default it is `key`.
    n_jobs
        Threads; by default all cores.
    client
        A Dask client, to work on its cluster instead.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    AnnData | None
        `None`, or the copy. These slots are set, and those of an earlier mapping are removed:

        - `.obs["wsv_<label>"]`: the label as text, or `"unknown"` for a cell like nothing in the reference.
        - `.obs["wsv_<label>_nearest"]`, `.obs["wsv_<label>_confidence"]`: the best of the reference's
          labels, and the probability that it is right.
        - `.obs["wsv_novelty"]`: how much farther the cell lies from the reference than the batch effect
          explains. It is near zero for known types, and cells above one are unknown.
        - `.obsm["X_umap"]`: the cells' places on the reference's UMAP, unless they have their own.
        - The slots of `tl.singular_vectors`, on the reference's axes and with its gene distances; and those
          of `tl.gene_modules`, if the reference has modules.
        - `.uns["wsv_mapping"]`: the `labels`, and the `missing_genes` of the reference that `adata` lacks.

    Warns
    -----
    DataWarning
        If genes are missing, or cells express none.
    """
    stored, target = Stored.of(reference, key), writable(adata, copy=copy)
    keys, workers = Keys.of(key_added or key), Workers(n_jobs, client)
    if not isinstance(n_neighbors, Integral) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be an integer of at least 1, not {n_neighbors}.")
    cells = np.flatnonzero(stored.used_cells)
    wanted = {name: _labels(reference, name, cells) for name in as_names(labels)}
    require_room(adata, keys, wanted)
    named = read_batches(adata, as_names(batch_key))
    if named is not None:
        require_free_for_batches(adata, keys)
    batches = Batches.of(np.zeros(adata.n_obs, dtype=int)) if named is None else numbered(named)

    with one_blas_thread():
        known = stored.reference(cells)
        query, located = read_query(adata, stored, known, layer, units, gene_symbols, workers)
        mapped = map_query(query, batches[query.rows], known, stored.record["params"]["n_neighbors"], workers)
        transfers = {
            name: (column.dtype, mapped.transfer(_codes(column), workers)) for name, column in wanted.items()
        }
        umap = None
        if UMAP in reference.obsm and not has_own_umap(adata, keys):
            picture = np.asarray(in_memory(reference.obsm[UMAP]))[cells]
            umap = place_on(picture, stored.coordinates[cells], mapped.coordinates, n_neighbors, workers)
        scores = _module_scores(query, stored)

    found = Mapping(query.rows, mapped, query.profiles, named, transfers, located, scores, umap)
    write_mapping(target, keys, stored, found, layer)
    return target if copy else None


def _labels(reference: AnnData, key: str, cells: np.ndarray) -> pd.Series:
    labels = read_labels(reference, key).iloc[cells]
    require_discrete(read_column(reference.obs, key))
    if (_codes(labels) < 0).all():
        raise ValueError(f"No cell of the reference has a label in .obs[{key!r}]. Pass another column.")
    return labels


def _codes(labels: pd.Series) -> np.ndarray:
    return labels.where(labels != UNKNOWN).cat.codes.to_numpy(dtype=int)


def _module_scores(query: Query, stored: Stored) -> np.ndarray | None:
    record = read_modules(stored.adata, stored.keys)
    if record is None or "scorer" not in record:
        return None
    names, scorer = read_scorer(record)
    genes, scaling = positions_of(names, stored.model_genes()), replace(query.model.scaling, pseudocount=1)
    return scorer(
        (scaling(block)[:, genes] for block in query.blocks()), query.is_measured[genes] & (genes >= 0)
    )
