"""Orders that put similar rows of a heat map side by side."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform


def tree_order(distances: np.ndarray) -> np.ndarray:
    """The leaves of an average-linkage tree. Flipping its branches well is affordable only for a few."""
    if len(distances) < 3:
        return np.arange(len(distances))
    condensed = squareform(distances, checks=False)
    return leaves_list(linkage(condensed, "average", optimal_ordering=len(distances) <= 200))


def grouped_order(distances: np.ndarray, groups: pd.Categorical) -> np.ndarray:
    """Group by group, with the ungrouped last. Similar groups are neighbours, unless they have an order."""
    members = [np.flatnonzero(groups.codes == code) for code in np.unique(groups.codes[groups.codes >= 0])]
    if not groups.ordered:
        between = np.array([[distances[np.ix_(a, b)].mean() for a in members] for b in members])
        members = [members[group] for group in tree_order(between)]
    members.append(np.flatnonzero(pd.isna(groups)))
    return np.concatenate([rows[tree_order(distances[np.ix_(rows, rows)])] for rows in members])
