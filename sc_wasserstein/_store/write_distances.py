"""Write singular vectors into an AnnData."""

from __future__ import annotations

from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from .._matrices import sparse_block, spread, spread_square
from .._read.annotation import read_table
from ..metric._singular_vectors import DENSE_LIMIT
from .distances import is_result
from .distances_schema import write_record
from .modules import drop_modules
from .versions import storable

if TYPE_CHECKING:
    from anndata import AnnData

    from ..metric import Metric
    from ..metric.placing.neighbours import Neighbours
    from ..metric.settings import Settings
    from .keys import Keys


def require_free(adata: AnnData, keys: Keys) -> None:
    """Refuse a name under which something other than our own results is stored."""
    slots = {
        "uns": [keys.name],
        "obsm": [keys.coordinates],
        "obsp": [keys.name, keys.distances, keys.connectivities],
        "varp": [keys.name],
    }
    if keys.name in adata.uns:
        is_ours = is_result(adata.uns[keys.name])
    else:  # as after a concatenation, or a mapping
        is_ours = keys.profiles in adata.obsm or keys.used in {*adata.obs.columns, *adata.var.columns}
    taken = [f".{part}[{name!r}]" for part in slots for name in slots[part] if name in getattr(adata, part)]
    if taken and not is_ours:
        raise ValueError(
            f"key_added={keys.name!r} would replace {' and '.join(taken)}, which another tool wrote. "
            "Pass another key_added."
        )


def require_free_for_batches(adata: AnnData, keys: Keys) -> None:
    """Refuse a name whose columns for batches are the user's own."""
    taken = {keys.batch, keys.matched}.intersection(adata.obs.columns).difference(batch_columns(adata, keys))
    if taken:
        raise ValueError(
            f"key_added={keys.name!r} would replace {sorted(taken)} in .obs, which no fit wrote. "
            "Pass another key_added."
        )


def write_metric(
    adata: AnnData,
    keys: Keys,
    metric: Metric,
    settings: Settings,
    layer: str | None,
    totals: np.ndarray,
    batches: pd.Categorical | None,
) -> None:
    """Replace whatever `keys` held. Every slot is built before the first is set."""
    n_cells, n_genes = adata.shape
    cells, genes = metric.rows, metric.columns
    obsp = graph_slots(metric.neighbours, cells, n_cells, keys)
    if metric.row_distances is not None and (settings.dense or n_cells <= DENSE_LIMIT):
        obsp[keys.name] = spread_square(metric.row_distances, cells, n_cells)
    gene_distances = gene_slot(metric.column_distances, genes, n_genes)
    obsm = {
        keys.coordinates: spread(metric.coordinates, cells, n_cells),
        keys.profiles: spread(metric.profiles, cells, n_cells),
    }
    fit = blake2b(metric.geometry.cost.tobytes(), digest_size=4).hexdigest()
    obs = read_table(adata.obs).assign(**marks(cells, n_cells, keys, fit))
    obs[keys.total] = totals
    obs = obs.drop(columns=batch_columns(adata, keys), errors="ignore")
    if metric.integration is not None:
        obs[keys.batch] = batches
        obs[keys.matched] = spread(metric.integration.matched, cells, n_cells, fill=np.nan)
        obsm[keys.uncorrected] = spread(metric.integration.uncorrected, cells, n_cells)
    var = read_table(adata.var).assign(**marks(genes, n_genes, keys, fit))
    signal = np.square(metric.problem.gene_loadings).sum(axis=1, dtype=np.float32)
    var[keys.signal] = spread(signal, genes, n_genes, fill=np.nan)
    codes = np.zeros(n_cells, dtype=int) if batches is None else batches.codes.astype(int)
    record = write_record(
        metric, settings, layer, adata.var_names, keys, fit=fit, dense=keys.name in obsp, batches=codes
    )

    kept = {name: value for name, value in adata.uns.items() if name != keys.mapping}
    adata.uns = {**kept, keys.name: storable(record)}  # on a view, this makes the copy that the rest go into
    adata.obs, adata.var = obs, var
    adata.obsp.pop(keys.name, None)
    adata.obsm.pop(keys.uncorrected, None)
    drop_modules(adata, keys)
    adata.obsp.update(obsp)
    adata.varp[keys.name] = gene_distances
    adata.obsm.update(obsm)


def batch_columns(adata: AnnData, keys: Keys) -> list[str]:
    """The columns of `.obs` that an earlier fit with batches wrote."""
    had_batches = keys.uncorrected in adata.obsm or {keys.used, keys.matched} <= set(adata.obs.columns)
    return [keys.batch, keys.matched] if had_batches else []


def graph_slots(neighbours: Neighbours, cells: np.ndarray, n_cells: int, keys: Keys) -> dict[str, np.ndarray]:
    """The neighbour graph of the cells at these positions, as `.obsp` holds it."""
    graphs = {keys.distances: neighbours.graph(), keys.connectivities: neighbours.connectivities()}
    # scanpy's tools expect the matrix classes, not the array ones.
    return {name: sparse.csr_matrix(spread_square(graph, cells, n_cells)) for name, graph in graphs.items()}


def gene_slot(distances: np.ndarray, genes: np.ndarray, n_genes: int) -> np.ndarray | sparse.csr_matrix:
    """The distances between the genes at these ascending positions, as `.varp` holds them."""
    return distances if len(genes) == n_genes else sparse.csr_matrix(sparse_block(distances, genes, n_genes))


def marks(used: np.ndarray, length: int, keys: Keys, fit: str) -> dict[str, np.ndarray | pd.Categorical]:
    """The columns that say which cells, or genes, took part, and in which fit."""
    return {
        keys.used: np.isin(np.arange(length), used),
        keys.fit: pd.Categorical.from_codes(np.zeros(length, dtype=int), [fit]),
    }
