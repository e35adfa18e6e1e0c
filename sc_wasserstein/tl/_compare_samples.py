"""Compare whole samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from .._blas import one_blas_thread
from .._read.annotation import gene_names
from .._read.cohort import Cohort
from .._store.sample_source import read_source
from .._store.samples import GeneShifts, SampleParams, map_record, write_samples
from .._store.target import writable
from .._workers import Workers
from ..samples.comparison import Comparison
from ..samples.depth import check_depths
from ..samples.genes import gene_shifts
from ..samples.states import States
from ..samples.tangents import Tangents, sample_map

if TYPE_CHECKING:
    from types import EllipsisType

    from anndata import AnnData

    from .._units import StatedUnits
    from ..samples.values import Values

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
    n_jobs: int | None = None,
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
    n_jobs
        Threads; by default all cores. The result does not depend on it.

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
    workers = Workers(n_jobs)
    writable(adata)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}.")
    source = read_source(adata, sample_key, use_rep, key)
    cohort = Cohort.read(adata, source.is_used, sample_key, batch_key, groupby)
    design, (control, case) = cohort.design(condition_key, control, case, donor_key)
    values, symbols = source.values(cohort.rows, layer, units), gene_names(adata, gene_symbols)
    params = SampleParams(
        sample_key=sample_key,
        condition_key=condition_key,
        control=control,
        case=case,
        donor_key=donor_key,
        batch_key=batch_key,
        groupby=groupby,
        use_rep=use_rep,
        level=level,
    )

    with one_blas_thread():
        if cohort.labels is None:
            states = States.learn(source.places(cohort))
            names = _named_by_markers(states, values, symbols)
        else:
            states, names = (
                States.given(cohort.labels.codes.astype(int)),
                cohort.labels.categories.astype(str),
            )
        tangents = Tangents.of(source.profiles(cohort, states, values, workers), cohort.samples, states)
        distances, coordinates = sample_map(tangents, states, cohort.batches)
        record = map_record(params, cohort, states, names, tangents.cells, distances, coordinates)
        found = None if design is None else Comparison.of(design, tangents, states, level)
        if design is not None and found is not None and values is not None:
            if values.are_counted:
                check_depths(values, design, cohort.samples, states)
            cells = [states.cells(state) for state in found.explained]
            record["genes"] = GeneShifts(
                groups=names[found.explained].to_numpy(object),
                genes=symbols.to_numpy(object),
                are_fold_changes=values.are_counted,
                columns=gene_shifts(values, design, cohort.samples, cells, level, workers),
            )
    write_samples(adata, key, record, cohort.rows, states, found)


def _named_by_markers(states: States, values: Values | None, symbols: pd.Index) -> pd.Index:
    if values is None:
        return pd.RangeIndex(len(states)).astype(str)
    markers = values.markers(states, N_MARKERS)
    return pd.Index([f"{state}: {', '.join(symbols[genes])}" for state, genes in enumerate(markers)])
