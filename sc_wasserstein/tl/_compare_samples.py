"""Compare whole samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._blas import one_blas_thread
from .._read.annotation import gene_names, read_labels
from .._read.cohort import Cohort
from .._store.sample_source import read_source
from .._store.samples import GeneShifts, SampleParams, map_record, write_samples
from .._store.target import writable
from ..samples.alignment import halves_joined
from ..samples.comparison import Comparison
from ..samples.states import States
from ..samples.tangents import Tangents, sample_map

if TYPE_CHECKING:
    from types import EllipsisType

    from anndata import AnnData

    from .._units import StatedUnits
    from ..samples.genes import Genes

N_MARKERS = 2


def compare_samples(
    adata: AnnData,
    *,
    sample_key: str,
    condition_key: str | None = None,
    control: Any = None,
    case: Any = None,
    donor_key: str | None = None,
    batch_key: str | None = None,
    groupby: str | None = None,
    use_rep: str | None = None,
    layer: str | EllipsisType | None = ...,
    units: StatedUnits | None = None,
    gene_symbols: str | None = None,
    level: float = 0.95,
    key: str = "wsv",
) -> None:
    """Find which samples are alike, which cells a condition makes more common, and which it changes.

    All samples share one set of cell states. A sample differs from the whole cohort in each state's
    *abundance*, and in a *shift* of its cells' expression there. Both make the map of samples, and both
    are tested with donors, not cells, as the unit. Nothing is random.

    Parameters
    ----------
    adata
        After `tl.singular_vectors` with `batch_key=sample_key`. With `groupby`, any fit will do.
    sample_key
        The column of `.obs` that names each cell's sample: one specimen in one condition.
    condition_key
        The column with each sample's condition. Without it, there is only the map.
    control, case
        The two conditions to compare. `case` is needed only if there are more than two.
    donor_key
        The column with each sample's donor. A donor with both conditions is compared with itself, and its
        repeats of one condition are pooled.
    batch_key
        The column with each sample's run or site. Conditions are compared within batches, and the batches'
        means are taken out of the map.
    groupby
        A column of labels, such as cell types, in place of the learned states. Other cells are left out.
    use_rep
        Coordinates in `.obsm`, in place of a fit. Pass uncorrected ones, such as `"X_pca"`: an integration
        takes the shifts out. The samples are matched here.
    layer, units
        The expression for markers and genes, as in `tl.singular_vectors`. By default, that of the fit.
    gene_symbols
        The column of `.var` that names the genes.
    level
        The coverage of the intervals.
    key
        The `key_added` of `tl.singular_vectors`. It replaces `"wsv"` in the names of the slots.

    Returns
    -------
    None
        These slots are set, and `get.samples`, `get.abundance` and `get.gene_shifts` read them:

        - `.obs["wsv_shared_state"]`: each cell's state among twelve, named by its markers; or its label.
        - `.obsm["wsv_shared_states"]`: a table of its states at every scale.
        - With a condition, from the clearest of the cell's states: `.obs["wsv_abundance"]`, the log₂ fold
          change; `.obs["wsv_shift"]`, the displacement in standard deviations of the state's cells; and
          their q-values `.obs["wsv_abundance_q"]` and `.obs["wsv_shift_q"]`.
        - `.uns["wsv_samples"]`: the rest, with the `p_value` for any difference between the conditions.

    Examples
    --------
    ```python
    sw.tl.singular_vectors(cohort, batch_key="sample")
    sw.tl.compare_samples(cohort, sample_key="sample", condition_key="status", control="healthy")
    sw.get.abundance(cohort)
    ```
    """
    writable(adata)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}.")
    if condition_key is None and not (control is None and case is None):
        raise ValueError("control and case are labels of a column. Pass its name as condition_key.")
    source = read_source(adata, sample_key, use_rep, key)
    labels = None if groupby is None else read_labels(adata, groupby).where(source.is_used)
    rows = np.flatnonzero(source.is_used if labels is None else labels.notna())
    if not len(rows):
        raise ValueError(
            f"No cell has coordinates{'' if labels is None else ' and a label'}. Check your filters."
        )
    cohort = Cohort.read(adata, rows, sample_key, batch_key)
    cohort.donors(donor_key)
    design, compared = None, [None, None]
    if condition_key is not None:
        design, compared = cohort.design(condition_key, control, case, donor_key)
    genes, symbols = source.genes(rows, layer, units), gene_names(adata, gene_symbols)
    params = SampleParams(
        sample_key=sample_key,
        condition_key=condition_key,
        control=compared[0],
        case=compared[1],
        donor_key=donor_key,
        batch_key=batch_key,
        groupby=groupby,
        use_rep=use_rep,
        level=level,
    )

    with one_blas_thread():
        profiles = source.profiles(rows)
        if labels is None:
            states = States.learn(halves_joined(source.integrated(cohort), profiles, cohort.samples))
            names = _named_by_markers(states, genes, symbols)
        else:
            given = labels.iloc[rows].cat.remove_unused_categories().cat
            states, names = States.given(given.codes.to_numpy(int)), given.categories.astype(str)
        tangents = Tangents.of(profiles, cohort.samples, states)
        record = map_record(
            params, cohort, states, names, tangents.cells, *sample_map(tangents, states, cohort.batches)
        )
        found = None if design is None else Comparison.of(design, tangents, states, level)
        if design is not None and found is not None and genes is not None:
            groups = found.explained
            record["genes"] = GeneShifts(
                groups=names[groups].to_numpy(object),
                genes=symbols.to_numpy(object),
                are_fold_changes=genes.are_counted,
                columns=genes.shifts(design, cohort.samples, list(map(states.cells, groups)), level),
            )
    write_samples(adata, key, record, rows, states, found)


def _named_by_markers(states: States, genes: Genes | None, symbols: pd.Index) -> pd.Index:
    if genes is None:
        return pd.RangeIndex(len(states)).astype(str)
    markers = genes.markers(states, N_MARKERS)
    return pd.Index([f"{state}: {', '.join(symbols[chosen])}" for state, chosen in enumerate(markers)])
