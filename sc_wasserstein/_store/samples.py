"""What `tl.compare_samples` stores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from .._matrices import spread
from .._read.annotation import read_table, require_one_modality
from .keys import SampleKeys
from .versions import FORMAT_VERSION, storable, up_to_date

if TYPE_CHECKING:
    from anndata import AnnData

    from .._read.cohort import Cohort
    from ..samples.comparison import Comparison
    from ..samples.states import States


class SampleParams(TypedDict):
    """The arguments of the call, with labels as text."""

    sample_key: str
    condition_key: str | None
    control: str | None
    case: str | None
    donor_key: str | None
    batch_key: str | None
    groupby: str | None
    use_rep: str | None
    level: float


class GeneShifts(TypedDict):
    groups: np.ndarray
    genes: np.ndarray
    #: Whether effects are log₂ fold changes, or else differences of means.
    are_fold_changes: bool
    #: effect, low, high, p_value and q_value, each as groups by genes.
    columns: dict[str, np.ndarray]


class SamplesRecord(TypedDict):
    """`.uns["wsv_samples"]`. Arrays follow the order of `names`, and that of the rows of `states`."""

    format_version: int
    params: SampleParams
    names: np.ndarray
    distances: np.ndarray
    coordinates: np.ndarray
    #: Samples by states.
    cells: np.ndarray
    #: group, within, is_main, share; and with a condition, the columns of `Comparison.states`.
    states: pd.DataFrame
    #: With a condition: see `Comparison`. There are no genes without expression.
    p_value: NotRequired[float]
    positions: NotRequired[np.ndarray]
    responses: NotRequired[dict[str, np.ndarray]]
    genes: NotRequired[GeneShifts]


def map_record(
    params: SampleParams,
    cohort: Cohort,
    states: States,
    names: pd.Index,
    cells: np.ndarray,
    distances: np.ndarray,
    coordinates: np.ndarray,
) -> SamplesRecord:
    """The record without a condition. `names` are the states'."""
    table = {
        "group": names.to_numpy(object),
        "within": np.append(names.to_numpy(object), "")[states.parents],
        "is_main": np.isin(np.arange(len(states)), states.main),
        "share": cells.sum(axis=0) / len(cohort.rows),
    }
    return SamplesRecord(
        format_version=FORMAT_VERSION,
        params=params,
        names=cohort.names.to_numpy(object),
        distances=distances,
        coordinates=coordinates,
        cells=cells.astype(np.int64),
        states=pd.DataFrame(table, index=np.arange(len(states)).astype(str)),
    )


def write_samples(
    adata: AnnData,
    key: str,
    record: SamplesRecord,
    rows: np.ndarray,
    states: States,
    found: Comparison | None,
) -> None:
    """Replace any earlier comparison. `rows` are the positions of the cells that took part."""
    keys, names = SampleKeys.of(key), pd.Index(record["states"]["group"].to_numpy())

    def of_cells(of_leaves: np.ndarray, fill: float) -> np.ndarray:
        return spread(of_leaves[states.leaves], rows, adata.n_obs, fill)

    labels = [
        pd.Categorical.from_codes(of_cells(cut, -1), names).remove_unused_categories() for cut in states.paths
    ]
    by_scale = {f"{len(cut.categories)} states": cut for cut in labels}
    columns: dict[str, Any] = {keys.state: labels[states.main_scale]}
    if found is not None:
        record["states"] = record["states"].assign(**found.states)
        record |= {"p_value": found.p_value, "positions": found.positions, "responses": found.responses}
        columns |= {
            keys.abundance: of_cells(found.states["effect"][found.abundance_from], np.nan),
            keys.abundance_q: of_cells(found.states["q_value"][found.abundance_from], np.nan),
            keys.shift: of_cells(found.states["shift"][found.shift_from], np.nan),
            keys.shift_q: of_cells(found.states["shift_q_value"][found.shift_from], np.nan),
        }
    obs = read_table(adata.obs).drop(columns=keys.columns, errors="ignore").assign(**columns)

    kept = {name: value for name, value in adata.uns.items() if name != f"{keys.state}_colors"}
    # On a view, this makes the copy that the rest go into.
    adata.uns = {**kept, keys.record: storable(record)}
    adata.obs = obs
    adata.obsm[keys.states] = pd.DataFrame(by_scale, index=obs.index)


def read_samples(adata: AnnData, key: str, *, tested: bool = False) -> SamplesRecord:
    """The record in today's format. With `tested`, it must be of a condition."""
    require_one_modality(adata)
    name = SampleKeys.of(key).record
    if name not in adata.uns:
        raise ValueError(f"There is no .uns[{name!r}]. Run sw.tl.compare_samples(adata, sample_key=...).")
    record = up_to_date(adata.uns[name], name, {})
    if tested and "p_value" not in record:
        raise ValueError("No condition was tested. Run sw.tl.compare_samples with condition_key and control.")
    return record
