"""Read a stored prediction back, with the observed cells that it can be compared with."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from .._limits import sample
from .._read.annotation import as_list, gene_names, locate, read_column, read_labels, require
from .._read.coordinates import read_coordinates
from .._read.design import as_written
from .._read.matrix import read_expression, read_outside
from ..trends import Population
from ..trends.axes import PrincipalAxes
from ..trends.validation import is_another_baseline
from .keys import Predicted
from .prediction_schema import PredictionRecord, present_targets, read_prediction, spellings
from .response import StoredResponses
from .units import read_units

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from .._expression import Expression
    from .._units import Units

MAX_SHOWN = 5000


@dataclass(frozen=True)
class StoredPrediction:
    """One target of a result of `tl.parallel_trends`. Labels are text, and counts are read log-normalised."""

    predicted: AnnData
    record: PredictionRecord
    #: The targets that still have cells, and the one that is read.
    groups: list[str]
    group: str

    @classmethod
    def read(cls, predicted: AnnData, group: Any = None) -> StoredPrediction:
        """Read the target `group`; by default the first."""
        record = read_prediction(predicted)
        present = present_targets(predicted, record)
        groups = [name for name in record["populations"]["group"].unique() if name in present]
        if not groups:
            raise ValueError("No predicted cells are left. Pass the whole prediction.")
        return cls(
            predicted, record, groups, find_label(groups[0] if group is None else group, groups, "target")
        )

    @property
    def condition_key(self) -> str:
        return self.record["params"]["condition_key"]

    @property
    def use_rep(self) -> str | None:
        return self.record["params"]["use_rep"]

    @property
    def is_screen(self) -> bool:
        return self.record["params"]["control"] is not None

    @property
    def order(self) -> list[str]:
        """The baseline, and then the target's predicted states."""
        return [self.record["params"]["order"][0], *self._populations["state"]]

    @property
    def units(self) -> Units:
        return replace(read_units(self.record["units"]), depth=float(self._populations["depth"].iloc[0]))

    @property
    def label(self) -> str:
        """What the values are, for an axis."""
        return "log-normalised expression" if self.units.kind == "counts" else "expression"

    @property
    def states(self) -> list[str]:
        """The predicted states that still have cells."""
        rows = self._is_target(self.predicted) & read_column(self.predicted.obs, Predicted.USED).to_numpy()
        codes = np.unique(read_labels(self.predicted, self.condition_key).cat.codes[rows])
        present = np.array(spellings(self.predicted, self.condition_key))[codes[codes >= 0]]
        return [state for state in self.order[1:] if state in present]

    def state(self, state: Any) -> str:
        """A predicted state by its label; for `None`, the last that still has cells."""
        state = (self.states or self.order)[-1] if state is None else state
        return find_label(state, self.order[1:], "predicted state")

    def title(self, state: str) -> str:
        return f"{self.group}: {self.order[0]} → {state}"

    def weights(self, state: str | None = None) -> pd.Series:
        """The weight of each reference. In a screen it depends on the perturbation."""
        table, perturbation = self.record["weights"], self.state(state) if self.is_screen else ""
        return table.loc[(table["group"] == self.group) & (table["perturbation"] == perturbation), "weight"]

    def genes(self, names: str | Sequence[str], gene_symbols: str | None) -> np.ndarray:
        """The first column with each name."""
        wanted, known = as_list(names), gene_names(self.predicted, gene_symbols)
        if not wanted:
            raise ValueError("There is nothing to show. Pass at least one gene.")
        return np.array([locate(name, known, "gene")[0] for name in wanted])

    def cells(self, state: str) -> Population:
        """The predicted cells."""
        rows = self._predicted_rows(state)
        expression = read_expression(self.predicted, None, rows=rows, units=self.units, signed=True)
        values = expression.take(np.arange(len(rows)))
        if self.units.kind != "counts" or Predicted.TOTAL not in self.predicted.obs.columns:
            return Population(self.units.to_common(values))
        if self.record["is_integer"] and not expression.is_integer:
            raise ValueError(
                "The prediction was of counts, and its .X has been transformed since. Plot it as it was "
                "returned, and normalise a copy."
            )
        # The stored totals still hold after genes are dropped.
        totals = read_column(self.predicted.obs, Predicted.TOTAL).to_numpy()[rows]
        return Population((sparse.diags_array(self.units.depth / totals.clip(1e-30)) @ values).log1p())

    def motion(self, state: str) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of the source cells and of the predicted ones: in `use_rep`, or those of `.X`."""
        rows = self._predicted_rows(state)
        moved = read_coordinates(self.predicted, self.use_rep or Predicted.COORDINATES, rows)
        start = moved - read_coordinates(self.predicted, Predicted.DISPLACEMENT, rows)
        if self.use_rep is not None:
            return start, moved
        if Predicted.PROJECTION in self.predicted.obsm:
            return start, read_coordinates(self.predicted, Predicted.PROJECTION, rows)
        return start, self._project(self.cells(state).values, self.predicted.var_names)

    def observed(self, adata: AnnData, state: str) -> Population | None:
        """The target's real cells in the prediction's genes, if `adata` holds any."""
        found = self._read_observed(adata, state)
        if found is None:
            return None
        values, names = found
        return Population(values[:, _columns(names, make_index_unique(self.predicted.var_names))])

    def required(self, adata: AnnData, state: str) -> Population:
        """The target's real cells, which must be there."""
        cells = self.observed(adata, state)
        if cells is None:
            raise ValueError(
                f"The observed object has no cells of {self.group!r} in {state!r}. Pass one that holds them."
            )
        return cells

    def baseline(self, adata: AnnData, state: str) -> Population:
        """The target's real baseline, which must be of the kind that the predicted cells came from."""
        baseline = self.required(adata, self.order[0])
        if "subpopulations" not in self.record:
            return baseline
        self._require_as_whole(adata, state)
        change, _ = StoredResponses.read(self.predicted).change(*self._part(state))
        if is_another_baseline(baseline, self.cells(state), change):
            raise self._unlike()
        return baseline

    def _require_as_whole(self, adata: AnnData, state: str) -> None:
        """Refuse the whole observed target beside chosen kinds of predicted cell."""
        if "subpopulations" in self.record:
            n_baseline = len(self._rows(adata, self.order[0]))
            if StoredResponses.read(self.predicted).is_selection(*self._part(state), n_baseline):
                raise self._unlike()

    def _part(self, state: str) -> tuple[int, np.ndarray]:
        """The position of a population in the record, and its rows."""
        table = self.record["populations"]
        is_own = (table["group"] == self.group) & (table["state"] == state)
        return int(np.argmax(is_own)), self._all_predicted_rows(state)

    def _unlike(self) -> ValueError:
        return ValueError(
            f"The observed cells of {self.group!r} in {self.order[0]!r} are not like those that these rows "
            "were predicted from, as when only one object is cut to a cell type. Subset observed= and the "
            "prediction alike."
        )

    def observed_coordinates(self, adata: AnnData, state: str) -> np.ndarray | None:
        """The target's real cells in the prediction's coordinates, if `adata` holds any."""
        if self.use_rep is None and len(self._rows(adata, self.order[0])):
            self.baseline(adata, state)
        if self.use_rep is not None:
            self._require_as_whole(adata, state)
            rows = _some(self._rows(adata, state))
            return read_coordinates(adata, self.use_rep, rows) if len(rows) else None
        found = self._read_observed(adata, state)
        return None if found is None else self._project(*found)

    @property
    def _populations(self) -> pd.DataFrame:
        table = self.record["populations"]
        return table[table["group"] == self.group]

    def _project(self, values: sparse.csr_array, names: pd.Index) -> np.ndarray:
        targets = list(self.record["populations"]["group"].unique())
        axes = self.record["axes"][str(targets.index(self.group))]
        return PrincipalAxes(axes["centre"], axes["loadings"]).project(
            values[:, _columns(names, axes["genes"])]
        )

    def _read_observed(self, adata: AnnData, state: str) -> tuple[sparse.csr_array, pd.Index] | None:
        """The target's real cells on the common scale in all their genes, and the names of those."""
        rows = _some(self._rows(adata, state))
        if not len(rows):
            return None
        expression = read_expression(adata, self.record["params"]["layer"], rows=rows, signed=True)
        self._require_comparable(expression)
        cells = np.flatnonzero(expression.is_cell)
        outside = read_outside(adata, expression)[cells] if self.record.get("has_outside") else 0
        values = self.units.to_common(expression.take(cells), outside)
        return values[:, expression.is_gene], adata.var_names[expression.is_gene]

    def _require_comparable(self, expression: Expression) -> None:
        own, n_genes = self.units, expression.is_gene.sum()
        if own.kind == "counts" and n_genes < self.record["n_genes"]:
            raise ValueError(
                f"The observed counts have {n_genes:,} of the {self.record['n_genes']:,} genes that were "
                "predicted from, so their depth is lost. Pass observed= with all its genes, even if the "
                "prediction is a subset."
            )
        if (
            own.kind == "counts"
            and n_genes > self.predicted.n_vars
            and Predicted.TOTAL not in self.predicted.obs.columns
        ):
            raise ValueError(
                "This prediction of counts is from release 0.1 and lacks some of the observed genes, so its "
                "depth is lost. Plot it with all its genes, or run sw.tl.parallel_trends again."
            )
        if self.record["params"]["units"] is None:
            agrees = _could_be(expression, own)
        else:  # the user's word does not say what the values look like
            agrees = self.record["is_integer"] in (None, expression.is_integer)
        if not agrees:
            raise ValueError(
                f"The prediction was made from {own}, but the observed object holds {expression.units}. "
                "Pass observed= in the units that were predicted from, or predict from it."
            )

    def _predicted_rows(self, state: str) -> np.ndarray:
        return _some(self._all_predicted_rows(state))

    def _all_predicted_rows(self, state: str) -> np.ndarray:
        is_used = read_column(self.predicted.obs, Predicted.USED).to_numpy()
        rows = self._rows(self.predicted, state)
        rows = rows[is_used[rows]]
        if not len(rows):
            raise ValueError(f"No predicted cells are left in {state!r}. Plot the whole prediction.")
        return rows

    def _rows(self, adata: AnnData, state: str) -> np.ndarray:
        return np.flatnonzero(self._is_target(adata) & _is(adata, self.condition_key, state))

    def _is_target(self, adata: AnnData) -> np.ndarray:
        return _is(adata, self.record["params"]["group_key"], self.group)


def _could_be(expression: Expression, units: Units) -> bool:
    """Whether observed cells agree with the units that were detected for a prediction."""
    found = expression.units
    if units.kind == "measurements":
        # A part of signed data need not hold a negative value, but it is not mostly zeros.
        is_sparse = expression.n_detected.mean() < expression.shape[1] / 2
        return expression.is_signed or not (found.kind == "counts" or is_sparse)
    # Logarithms that do not show their base are read as natural.
    same_base = found.base in (np.e, units.base)
    return not expression.is_signed and same_base and (found.kind == "counts") == (units.kind == "counts")


def _columns(names: pd.Index, wanted: pd.Index | np.ndarray) -> np.ndarray:
    columns = make_index_unique(names).get_indexer(wanted)
    if (columns < 0).any():
        raise ValueError(
            f"The observed object has different genes, and lacks {(columns < 0).sum():,} such as "
            f"{wanted[columns.argmin()]!r}. Pass observed= with all its genes."
        )
    return columns


def find_label(label: Any, names: list[str], kind: str) -> str:
    """The text of a label. The number 2 also finds "2.0"."""
    label = as_written(label)
    is_number = isinstance(label, int | float | np.number) and str(float(label)) in names
    name = str(float(label)) if is_number else str(label)
    require(name, names, kind)
    return name


def _is(adata: AnnData, key: str, name: str) -> np.ndarray:
    matches = np.flatnonzero([spelling == name for spelling in spellings(adata, key)])
    return np.isin(read_labels(adata, key).cat.codes, matches)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[sample(len(rows), MAX_SHOWN, seed=0)]
