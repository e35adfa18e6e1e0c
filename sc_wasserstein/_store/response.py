"""Read the predicted change in each gene, for a whole population or for any of its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._matrices import in_memory
from .._read.annotation import gene_names, read_column, read_labels, require
from .._read.design import as_written, labels_of
from ..trends.prediction.proportions import is_another_mix, mean_change
from ..trends.references.intervals import LEVELS, Uncertainty
from .keys import Predicted
from .prediction_schema import PredictionRecord, present_targets, read_prediction

if TYPE_CHECKING:
    from collections.abc import Iterator

    from anndata import AnnData

COLUMNS = ("group", "state", "gene", "change", "low", "high")


def response_table(
    predicted: AnnData, level: float, gene_symbols: str | None = None, groupby: str | None = None
) -> pd.DataFrame:
    """The table of `get.response`, for the populations and labels that still have cells."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
    stored, genes, tables = StoredResponses.read(predicted), gene_names(predicted, gene_symbols), []
    for population, labels, rows in stored.parts(groupby):
        change, error = stored.change(population, rows)
        margin = error * np.interp(level, LEVELS, stored.record["interval_widths"][population])
        columns = {"gene": genes, "change": change, "low": change - margin, "high": change + margin}
        tables.append(pd.DataFrame(labels | columns))
    if not tables:
        if groupby is not None and predicted.n_obs:
            raise ValueError(f"No predicted cell has a label in .obs[{groupby!r}]. Pass another column.")
        raise ValueError("No predicted cells are left. Pass the whole prediction.")
    return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class StoredResponses:
    """The slots behind that table. A population is given by its position in the record."""

    predicted: AnnData
    record: PredictionRecord
    varm: dict[str, np.ndarray]

    @classmethod
    def read(cls, predicted: AnnData) -> StoredResponses:
        record = read_prediction(predicted)
        present_targets(predicted, record)
        if Predicted.CHANGE not in predicted.varm:
            raise ValueError(
                "This prediction holds no changes of genes, as those of release 0.1 did not. "
                "Run sw.tl.parallel_trends again."
            )
        keys = {Predicted.CHANGE, Predicted.ERROR, *Predicted.BY_SUBPOPULATION} & set(predicted.varm)
        return cls(predicted, record, {key: np.asarray(in_memory(predicted.varm[key])) for key in keys})

    def parts(self, groupby: str | None) -> Iterator[tuple[int, dict[str, Any], np.ndarray]]:
        """Each population that has cells, or each label in it: its position, its names and its rows."""
        params = self.record["params"]
        keys = {"group": params["group_key"], "state": params["condition_key"]}
        if groupby is not None:
            require(groupby, self.predicted.obs.columns, ".obs column")
            if groupby in COLUMNS and keys.get(groupby) != groupby:
                raise ValueError(f"The table has a column {groupby!r} of its own. Rename .obs[{groupby!r}].")
            self._require_rows()
            keys[groupby] = groupby
        columns = {name: read_labels(self.predicted, key) for name, key in keys.items()}
        labels = {name: labels_of(column) for name, column in columns.items()}
        used = np.flatnonzero(read_column(self.predicted.obs, Predicted.USED))
        codes = pd.DataFrame({name: column.cat.codes.to_numpy()[used] for name, column in columns.items()})
        positions = self.record["populations"].groupby(["group", "state"], observed=True).indices

        parts = []
        for own, rows in sorted(codes.groupby(list(codes)).indices.items()):
            if min(own) >= 0:
                names = {name: as_written(labels[name][code]) for name, code in zip(keys, own, strict=True)}
                found = positions.get((str(names["group"]), str(names["state"])), ())
                parts += [(int(population), names, used[rows]) for population in found]
        return iter(sorted(parts, key=lambda part: part[0]))

    def change(self, population: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in each gene's mean among these rows of a population, and its standard error."""
        whole = self.varm[Predicted.CHANGE][:, population], self.varm[Predicted.ERROR][:, population]
        if "subpopulations" not in self.record:
            return whole
        is_own = (self.record["subpopulations"]["population"] == population).to_numpy()
        table = self.record["subpopulations"][is_own]
        if len(rows) == table["size"].sum() and self.predicted.obs_names[rows].is_unique:
            return whole

        self._require_rows()
        labels = read_column(self.predicted.obs, Predicted.SUBPOPULATION).to_numpy()[rows]
        means, errors, variances = (self.varm[key][:, is_own].T for key in Predicted.BY_SUBPOPULATION)
        changes = in_memory(self.predicted.layers[Predicted.CHANGE][rows])
        change = mean_change(changes, labels, table["growth"].to_numpy(), means)
        scatter, widths = self.record["mix_scatter"][population], self.record["interval_widths"][population]
        uncertainty = Uncertainty(
            table["size"].to_numpy(), means, errors, variances, scatter, widths, np.zeros_like(means)
        )
        error = uncertainty.scale(np.bincount(labels, minlength=len(table)), change)
        return np.where(np.isnan(whole[0]), np.nan, change), error

    def is_selection(self, population: int, rows: np.ndarray, n_baseline: int) -> bool:
        """Whether these rows are chosen kinds of cell, though `n_baseline` cells are the whole baseline."""
        table = self.record["subpopulations"]
        sizes = table.loc[table["population"] == population, "size"].to_numpy()
        labels = read_column(self.predicted.obs, Predicted.SUBPOPULATION).to_numpy()[rows]
        return bool(n_baseline >= sizes.sum()) and is_another_mix(labels, sizes)

    def _require_rows(self) -> None:
        has_slots = (
            Predicted.CHANGE in self.predicted.layers and Predicted.SUBPOPULATION in self.predicted.obs
        )
        if not has_slots or not set(Predicted.BY_SUBPOPULATION) <= set(self.varm):
            raise ValueError(
                "This prediction does not hold the change in each cell: it is from release 0.2, or has lost "
                f".layers[{Predicted.CHANGE!r}] or other slots. Run sw.tl.parallel_trends again."
            )
