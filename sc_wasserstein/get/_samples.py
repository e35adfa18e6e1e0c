"""A comparison of samples: the samples themselves, their states and their genes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._read.annotation import read_labels, read_table
from .._store.keys import Keys
from .._store.samples import read_samples


def samples(adata: AnnData, *, key: str = "wsv") -> AnnData:
    """The samples as the rows of an object of their own, for scanpy or for any other tool.

    Parameters
    ----------
    adata
        After `tl.compare_samples`. A subset gives the samples that it still has cells of.
    key
        As in `tl.compare_samples`.

    Returns
    -------
    AnnData
        Samples by states, of all scales; `.var["is_main"]` marks those of `wsv_shared_state`.

        - `.X`: the share of the sample's cells in the state. `.layers["n_cells"]` counts them.
        - `.obsp["wsv"]`: distances, from 0 for samples that depart from the cohort in the same direction to 2
          for opposite ones. They never depend on the condition.
        - `.obsm["X_wsv"]`: up to 50 principal coordinates of those distances.
        - `.obs`: every column that is constant within samples, and `wsv_n_cells`.
        - With a condition, `.layers["shift"]`: the position along the shift that the other donors show.
        - With pairs, for the sample's donor: `.obs["wsv_response"]`, its shift as a multiple of the
          usual donor's; `.obs["wsv_departure"]`, how far it also moves in a direction of its own, with one
          for the median donor; and `.obs["wsv_unusual_q"]`, the q-value for being unusual in either.
    """
    record, keys = read_samples(adata, key), Keys.of(key)
    names, cells, var = pd.Index(record["names"]), record["cells"], record["states"].set_index("group")
    sizes = cells[:, var["is_main"].to_numpy(bool)].sum(axis=1)
    obs = _constant_columns(adata, record["params"]["sample_key"], keys.prefix)
    is_present = names.isin(obs.index)
    own = {"n_cells": sizes, **record.get("responses", {})}
    own = {
        keys.prefix + name: column[is_present] for name, column in own.items() if not np.isnan(column).all()
    }
    layers = {"n_cells": cells} | ({"shift": record["positions"]} if "positions" in record else {})
    return AnnData(
        (cells / sizes[:, None])[is_present],
        obs=obs.loc[names[is_present]].assign(**own),
        var=var.rename_axis(None),
        obsm={keys.coordinates: record["coordinates"][is_present]},
        obsp={keys.name: record["distances"][np.ix_(is_present, is_present)]},
        layers={name: layer[is_present] for name, layer in layers.items()},
        uns={
            name: np.array(adata.uns[name])
            for name in obs.columns.astype(str) + "_colors"
            if name in adata.uns
        },
    )


def abundance(adata: AnnData, *, key: str = "wsv") -> pd.DataFrame:
    """How much more common each state is in the cases, and how far it has shifted.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition.
    key
        As in `tl.compare_samples`.

    Returns
    -------
    DataFrame
        A row for each `group`: a label of `groupby`, or a state of any scale. Results are NaN for a group
        that too few donors have.

        - `within`, `is_main`, `share`: the larger state that holds it, whether it is one of
          `wsv_shared_state`, and its share of all cells.
        - `effect`, `low`, `high`, `p_value`, `q_value`: the log₂ fold change in abundance, against the states
          that vary least, with its interval and its test.
        - `share_change`: the log₂ fold change in its plain share of the cells. If that is far from `effect`,
          many states have changed, and only the differences between their effects are certain.
        - `shift`, `shift_p_value`, `shift_q_value`: the displacement, in standard deviations of the group's
          cells, and its test.
    """
    return read_samples(adata, key, tested=True)["states"].reset_index(drop=True)


def gene_shifts(adata: AnnData, *, key: str = "wsv") -> pd.DataFrame:
    """The condition's effect on each gene in each group. With paired donors, it is their average response.

    Parameters
    ----------
    adata
        After `tl.compare_samples` with a condition.
    key
        As in `tl.compare_samples`.

    Returns
    -------
    DataFrame
        A row for each `group` and `gene`, with the `effect`, its interval from `low` to `high`, the `p_value`
        and the `q_value` within the group. The groups are the labels of `groupby`; or the main states, and
        any other whose clear shift stands in `.obs["wsv_shift"]`.

        For counts and their logarithms the effect is a log₂ fold change, and a gene with under ten
        molecules in the group is NaN. For other values it is a difference of means, in their units.
    """
    record = read_samples(adata, key, tested=True)
    if "genes" not in record:
        raise ValueError("There was no expression to test. Put it in .X, or pass layer, and compare again.")
    groups, genes = record["genes"]["groups"], record["genes"]["genes"]
    columns = {
        name: record["genes"]["columns"][name].ravel()
        for name in ("effect", "low", "high", "p_value", "q_value")
    }
    group = pd.Categorical.from_codes(np.arange(len(groups)).repeat(len(genes)), groups.tolist())
    return pd.DataFrame({"group": group, "gene": np.tile(genes.astype(object), len(groups)), **columns})


def _constant_columns(adata: AnnData, sample_key: str, prefix: str) -> pd.DataFrame:
    """A row for each sample, with the user's columns that have one value in every sample."""
    labels, obs = read_labels(adata, sample_key), read_table(adata.obs)
    codes = labels.cat.codes.to_numpy()
    firsts = np.flatnonzero(~labels.duplicated().to_numpy() & (codes >= 0))
    firsts = firsts[np.argsort(codes[firsts])]

    def is_constant(column: pd.Series) -> bool:
        hashable = column.astype(str) if column.dtype == object else column  # it may hold lists
        values, _ = pd.factorize(hashable)
        return bool((values == values[firsts[codes]])[codes >= 0].all())

    kept = [name for name in obs.columns if not str(name).startswith(prefix) and is_constant(obs[name])]
    return obs.iloc[firsts][kept].set_axis(labels.cat.categories.astype(str))
