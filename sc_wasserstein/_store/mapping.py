"""Write mapped cells into an AnnData, and read what a mapping left there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd

from .._matrices import in_memory, spread
from .._read.annotation import read_table
from .._read.gene_names import positions_of
from .keys import UMAP
from .modules import drop_modules, read_modules, write_modules
from .versions import FORMAT_VERSION, storable, up_to_date
from .write_distances import batch_columns, gene_slot, graph_slots, marks, require_free

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData

    from ..metric.mapping.mapped import Mapped, Transfer
    from ..metric.profiles.model import Profiles
    from .distances import Stored
    from .keys import Keys

UNKNOWN = "unknown"


class MappingRecord(TypedDict):
    """What a mapping keeps in `.uns`."""

    format_version: int
    #: The reference's genes in use that the new cells lack.
    missing_genes: np.ndarray
    #: The columns of the reference's `.obs` that were transferred.
    labels: np.ndarray
    #: The first coordinates of any UMAP that it wrote, by which that is told from one that the user made.
    umap_places: np.ndarray


def read_mapping(adata: AnnData, keys: Keys) -> MappingRecord | None:
    """The record of an earlier mapping, if there was one."""
    record = adata.uns.get(keys.mapping)
    if not hasattr(record, "keys") or not {"format_version", "missing_genes"} <= set(record):
        return None

    def from_format_1(old: Any) -> Any:
        return {**old, "labels": np.array(_labels_in(adata, keys), dtype=object)}

    return up_to_date(
        record, keys.mapping, {1: from_format_1, 2: lambda old: {**old, "umap_places": np.zeros(0)}}
    )


def require_room(adata: AnnData, keys: Keys, labels: Iterable[str]) -> None:
    """Refuse names under which something other than an earlier mapping is stored."""
    require_free(adata, keys)
    if keys.name in adata.uns and read_mapping(adata, keys) is None:
        raise ValueError(
            f"The new cells have a result of their own under {keys.name!r}. Pass another key_added."
        )
    columns = [keys.used, keys.novelty, *_label_columns(keys, labels)]
    if len({*columns, keys.fit, keys.matched, keys.batch}) < len(columns) + 3:
        raise ValueError(
            f"Some of the columns {columns} would hold two results. Rename those labels in the reference."
        )
    foreign = set(adata.obs.columns) - {keys.used, *_stale_columns(adata, keys)}
    taken = [f".obs[{name!r}]" for name in columns if name in foreign]
    if keys.mapping in adata.uns and read_mapping(adata, keys) is None:
        taken.append(f".uns[{keys.mapping!r}]")
    if taken:
        raise ValueError(
            f"Mapping would replace {' and '.join(taken)}, which no mapping wrote. Pass another key_added."
        )


@dataclass(frozen=True)
class Mapping:
    """All that a mapping found. Arrays of cells have a row for each of the positions in `cells`."""

    cells: np.ndarray
    mapped: Mapped
    uncorrected: Profiles
    batches: pd.Categorical | None
    #: By name: the reference's labels, and what became of them.
    labels: dict[str, tuple[pd.CategoricalDtype, Transfer]]
    #: For each gene that the fit saw, its position in the query, or −1 if it was not measured.
    located: np.ndarray
    module_scores: np.ndarray | None
    umap: np.ndarray | None


def has_own_umap(adata: AnnData, keys: Keys) -> bool:
    record = read_mapping(adata, keys)
    if UMAP not in adata.obsm or record is None:
        return UMAP in adata.obsm
    places = np.asarray(in_memory(adata.obsm[UMAP]))[:, 0]
    return not np.isin(places[~np.isnan(places)], record["umap_places"]).all()


def write_mapping(adata: AnnData, keys: Keys, stored: Stored, found: Mapping, layer: str | None) -> None:
    """Replace any earlier mapping with a result that reads like the reference's own."""
    n_cells, cells, mapped = adata.n_obs, found.cells, found.mapped
    stale = [*_stale_columns(adata, keys), *batch_columns(adata, keys)]
    fit = stored.record["fit"] or "format 1"
    obs = read_table(adata.obs).drop(columns=stale, errors="ignore")
    obs = obs.assign(**marks(cells, n_cells, keys, fit))
    obs[keys.novelty] = spread(mapped.novelty, cells, n_cells, np.nan)
    for name, (dtype, transfer) in found.labels.items():
        columns = _columns(transfer, dtype, cells, n_cells)
        obs = obs.assign(**dict(zip(keys.transferred(name), columns, strict=True)))

    obsm = {keys.coordinates: mapped.coordinates, keys.profiles: mapped.profiles}
    weights = mapped.reference.batch_weights
    if found.batches is not None or weights is not None:
        obs[keys.batch] = pd.Categorical(["query"] * n_cells) if found.batches is None else found.batches
        obsm[keys.uncorrected] = found.uncorrected
        weights = np.eye(mapped.profiles.shape[1], dtype=np.float32) if weights is None else weights
    obsm = {name: spread(rows, cells, n_cells) for name, rows in obsm.items()}
    if found.umap is not None:
        obsm[UMAP] = spread(found.umap, cells, n_cells, np.nan)
    obsp = {} if mapped.neighbours is None else graph_slots(mapped.neighbours, cells, n_cells, keys)

    known, genes = _shared_genes(stored, found.located)
    var = read_table(adata.var).assign(**marks(genes, adata.n_vars, keys, fit))
    var[keys.signal] = spread(stored.signal[known], genes, adata.n_vars, fill=np.nan)
    gene_distances = gene_slot(stored.gene_distances(known), genes, adata.n_vars)

    names, needed = stored.model_genes(), stored.record["model"]["profile_genes"]
    record = MappingRecord(
        format_version=FORMAT_VERSION,
        missing_genes=names[needed][found.located[needed] < 0],
        labels=np.array(list(found.labels), dtype=object),
        umap_places=np.zeros(0) if found.umap is None else np.unique(found.umap[:, 0]),
    )
    as_named = np.where(found.located < 0, names, adata.var_names.to_numpy(dtype=object)[found.located])
    result = {
        **stored.record,
        "fit": fit,
        "connectivities_key": keys.connectivities,
        "distances_key": keys.distances,
        "params": {**stored.record["params"], "use_rep": keys.coordinates},
        "settings": {**stored.record["settings"], "layer": layer, "dense": False},
        "model": {**stored.record["model"], "genes": as_named, "batch_weights": weights},
    }

    gone = [keys.uncorrected] if has_own_umap(adata, keys) else [keys.uncorrected, UMAP]
    stale_colours = {f"{column}_colors" for column in stale}
    kept = {name: value for name, value in adata.uns.items() if name not in stale_colours}
    # On a view, this makes the copy that the rest go into.
    adata.uns = {**kept, keys.name: storable(result), keys.mapping: record}
    adata.obs, adata.var = obs, var
    for name in gone:
        adata.obsm.pop(name, None)
    adata.obsm.update(obsm)
    adata.obsp.update(obsp)
    adata.varp[keys.name] = gene_distances
    drop_modules(adata, keys)
    if found.module_scores is not None and (modules := read_modules(stored.adata, stored.keys)):
        numbers = spread(stored.modules().cat.codes.to_numpy()[known], genes, adata.n_vars, fill=-1)
        write_modules(adata, keys, modules, numbers, spread(found.module_scores, cells, n_cells, np.nan))


def _columns(
    transfer: Transfer, dtype: pd.CategoricalDtype, cells: np.ndarray, n_cells: int
) -> tuple[pd.Categorical, np.ndarray, pd.Categorical]:
    """The label, the confidence and the nearest label. Beside "unknown", labels of any type become text."""
    nearest = pd.Categorical.from_codes(spread(transfer.codes, cells, n_cells, -1), dtype=dtype)
    label = nearest.rename_categories(str)
    if UNKNOWN not in label.categories:
        label = label.add_categories(UNKNOWN)
    label[cells[transfer.is_unknown]] = UNKNOWN
    return label, spread(transfer.confidence, cells, n_cells, np.nan), nearest


def _shared_genes(stored: Stored, located: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The genes with distances that both objects have: their positions in each, in the query's order."""
    in_reference = positions_of(stored.model_genes(), stored.adata.var_names)
    shared = np.flatnonzero((in_reference >= 0) & (located >= 0))
    shared = shared[stored.used_genes[in_reference[shared]]]
    shared = shared[np.argsort(located[shared])]
    return in_reference[shared], located[shared]


def _label_columns(keys: Keys, labels: Iterable[str]) -> list[str]:
    return [column for label in labels for column in keys.transferred(label)]


def _labels_in(adata: AnnData, keys: Keys) -> list[str]:
    """The labels that have their columns in `.obs`."""
    columns = [str(column) for column in adata.obs.columns]
    labels = [column.removeprefix(keys.prefix) for column in columns if column.startswith(keys.prefix)]
    return [label for label in labels if set(keys.transferred(label)[:2]) <= set(columns)]


def _stale_columns(adata: AnnData, keys: Keys) -> list[str]:
    """The columns of an earlier mapping. A concatenation keeps them, and drops their record."""
    if record := read_mapping(adata, keys):
        return [keys.novelty, *_label_columns(keys, record["labels"])]
    was_mapped = {keys.used, keys.novelty} <= set(adata.obs.columns)
    return [keys.novelty, *_label_columns(keys, _labels_in(adata, keys))] if was_mapped else []
