"""What `.uns["parallel_trends"]` holds, and how older results are brought to it.

Labels are stored as text, the one type that every file format keeps.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from .._read.annotation import read_column, read_labels
from .._read.design import labels_of
from .._units import Units
from .keys import Predicted
from .units import UnitsRecord, write_units
from .versions import up_to_date

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData


class PredictionParams(TypedDict):
    """The arguments of the call."""

    group_key: str
    #: One label, or an array of them if several were predicted.
    target: str | np.ndarray
    condition_key: str
    #: The baseline, and then every predicted state.
    order: np.ndarray
    control: str | None
    batch_key: NotRequired[str]
    layer: str | None
    use_rep: str | None
    #: The units, if the user stated them or passed `transform=None`.
    units: str | None
    method: str
    n_steps: int
    max_cells: int
    random_state: int


class AxesRecord(TypedDict):
    """One target's principal components, in the genes that they use. They outlast a subset of the genes."""

    genes: np.ndarray
    centre: np.ndarray
    loadings: np.ndarray


class PredictionRecord(TypedDict):
    """A population is one target in one predicted state."""

    format_version: int
    params: PredictionParams
    units: UnitsRecord
    transform: Literal["none", "log_normalise"]
    #: For counts, the total that the first target's cells were scaled to.
    depth: NotRequired[float]
    #: The number of genes that a cell's total was taken over.
    n_genes: int
    #: Whether the totals of counts were read from `.obs`, as for a panel.
    has_outside: NotRequired[bool]
    #: Whether the input held whole numbers; `None` where format 1 does not say.
    is_integer: bool | None
    #: A row for each population: its group, its state and the depth of its counts. The next three
    #: follow these rows, as do the columns of `.varm["trends_change"]` and `.varm["trends_error"]`.
    populations: pd.DataFrame
    sharpness: np.ndarray
    persistence: np.ndarray
    #: What to multiply the error by, for each coverage in `intervals.LEVELS`.
    interval_widths: np.ndarray
    #: A row for each column of the arrays `Predicted.BY_SUBPOPULATION`: the position of its `population`, its
    #: `size` in predicted rows, and that over its size at baseline, `growth`. Formats 1 and 2 had none.
    subpopulations: NotRequired[pd.DataFrame]
    #: For each population, the error of its mix, as in `intervals.Uncertainty`.
    mix_scatter: NotRequired[np.ndarray]
    #: By reference: its weight, for which group, and for which perturbation ("" unless `control` was given).
    weights: pd.DataFrame
    #: By the position of the target among the groups of `populations`. It is empty with `use_rep`.
    axes: dict[str, AxesRecord]


def read_prediction(predicted: AnnData) -> PredictionRecord:
    """The record in today's format."""
    key = Predicted.RECORD
    if key not in predicted.uns:
        raise ValueError(f"There is no .uns[{key!r}]. Pass the object that sw.tl.{key} returns.")
    return up_to_date(predicted.uns[key], key, {1: lambda record: _from_format_1(record, predicted)})


def spellings(adata: AnnData, key: str) -> list[str]:
    """The labels in a column of `.obs`, as a record spells them."""
    return [str(label) for label in labels_of(read_labels(adata, key))]


def present_targets(predicted: AnnData, record: PredictionRecord) -> list[str]:
    """The targets that have cells, all of which the record must describe."""
    present = spellings(predicted, record["params"]["group_key"])
    if foreign := sorted(set(present) - set(record["populations"]["group"])):
        raise ValueError(
            f"The cells of {foreign} are not from this prediction, as after a concatenation. Read each "
            "prediction on its own, or pass a list as target to predict them together."
        )
    return present


def axes_record(names: pd.Index, centre: np.ndarray, loadings: np.ndarray) -> AxesRecord:
    used = loadings.any(axis=1)
    return AxesRecord(genes=names.to_numpy(dtype=object)[used], centre=centre[used], loadings=loadings[used])


def _from_format_1(record: Mapping[str, Any], predicted: AnnData) -> PredictionRecord:
    """Format 1 had one target and no intervals, and knew little more of the units than their depth."""
    params, later = record["params"], list(record["params"]["order"][1:])
    units = Units("measurements" if record["units"] == "signed" else "logarithms")
    if "depth" in record:
        units = Units("counts", depth=float(record["depth"]), totals_are_depth=True)
    elif record["units"] == "counts":
        units = Units("measurements")
    axes = {}
    if Predicted.LOADINGS in predicted.varm:
        centre = read_column(predicted.var, Predicted.CENTRE).to_numpy()
        names = make_index_unique(predicted.var_names)
        axes["0"] = axes_record(names, centre, np.asarray(predicted.varm[Predicted.LOADINGS]))
    return PredictionRecord(
        format_version=2,
        params=PredictionParams(
            group_key=params["group_key"],
            target=params["target"],
            condition_key=params["condition_key"],
            order=params["order"],
            control=None,
            layer=params.get("layer"),
            use_rep=params.get("use_rep"),
            units="measurements" if record["units"] == "counts" and "depth" not in record else None,
            method=params["method"],
            n_steps=params["n_steps"],
            max_cells=params["max_cells"],
            random_state=params["random_state"],
        ),
        units=write_units(units),
        transform=record["transform"],
        n_genes=predicted.n_vars,
        is_integer=None if record["units"] == "counts" else False,
        populations=pd.DataFrame({"group": params["target"], "state": later, "depth": units.depth}),
        sharpness=np.full(len(later), record["sharpness"]),
        persistence=record["persistence"],
        interval_widths=np.zeros((len(later), 0)),
        weights=record["weights"].assign(group=params["target"], perturbation=""),
        axes=axes,
    )
