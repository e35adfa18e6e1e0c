"""How far apart groups of cells are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from .._read.annotation import read_labels, require
from .._seeds import seed_from
from .._store.distances import Stored
from .._workers import Workers
from ..metric.groups import cell_points, over_cells, over_genes, sample_groups

if TYPE_CHECKING:
    from anndata import AnnData


def group_distances(
    adata: AnnData,
    *,
    groupby: str,
    over: Literal["cells", "genes"] = "cells",
    key: str = "wsv",
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """How far apart groups of cells are, such as cell types, samples or perturbations.

    A distance counts only what sampling noise cannot explain. So two samples of one population are at
    zero whatever their size, and zero means that the groups cannot be told apart, not that they are
    the same. Unrelated cell types are about one apart.

    Parameters
    ----------
    adata
        After `tl.singular_vectors`.
    groupby
        A column of `.obs`. Cells with no label or no expression are left out.
    over
        `"cells"` compares the groups' cells, by their coordinates and their profiles, and sees
        differences in make-up too. `"genes"` compares the groups' mean histograms under the gene
        distances. Those are the two histograms that `tl.explain_distance` moves one on to the other.
    key
        The `key_added` of `tl.singular_vectors`.
    n_jobs
        Threads; by default all cores.
    random_state
        Seeds the sample of the largest groups, which is drawn above 20,000 cells in all.

    Returns
    -------
    DataFrame
        A square table of distances, by label.
    """
    stored, workers, seed = Stored.of(adata, key), Workers(n_jobs), seed_from(random_state)
    require(over, ("cells", "genes"), "choice of over")
    labels = read_labels(adata, groupby).where(stored.used_cells).cat.remove_unused_categories()
    names, codes = labels.cat.categories.rename(groupby), labels.cat.codes.to_numpy()
    if len(names) < 2:
        raise ValueError(
            f"Distances need two groups, and .obs[{groupby!r}] has {len(names)}. Pass another groupby."
        )
    stored.warn_if_integrated(labels)
    groups = sample_groups([np.flatnonzero(codes == code) for code in range(len(names))], seed)
    if over == "cells":
        distances = over_cells(_points(stored, groups), workers)
    else:
        distances = over_genes(stored.geometry, [stored.profiles(cells) for cells in groups], workers)
    return pd.DataFrame(distances, index=names, columns=names)


def _points(stored: Stored, groups: list[np.ndarray]) -> list[np.ndarray]:
    cells = np.concatenate(groups)
    directions = stored.geometry.model.directions(stored.profiles(cells))
    points = cell_points(stored.coordinates[cells], directions)
    return np.split(points, np.cumsum([len(group) for group in groups])[:-1])
