"""Read the samples of a cohort and its design from `.obs`, and refuse a design that can show nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._report import warn
from ..matching.batches import Batches
from ..samples.design import DonorDesign
from ..samples.regression import LEAST_DONORS, LEAST_FREEDOM
from .annotation import read_labels, require
from .batches import read_batches

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Cohort:
    """The cells that take part, sample by sample."""

    adata: AnnData
    sample_key: str
    #: The cells' ascending positions, their samples, and the samples' names.
    rows: np.ndarray
    samples: Batches
    names: pd.Index
    batch_key: str | None
    #: Samples by batches: the number of cells. A sample may have been spread over several runs.
    batches: np.ndarray
    #: Each cell's label in `groupby`, if that was given.
    labels: pd.Categorical | None

    @classmethod
    def read(
        cls, adata: AnnData, is_used: np.ndarray, sample_key: str, batch_key: str | None, groupby: str | None
    ) -> Cohort:
        rows, labels = np.flatnonzero(is_used), None
        if groupby is not None:
            rows, labels = _labelled(adata, groupby, rows)
        of_cells = read_labels(adata, sample_key).array[rows].remove_unused_categories()
        if n_missing := of_cells.isna().sum():
            raise ValueError(
                f"{n_missing:,} cells have no sample in .obs[{sample_key!r}]. Give them one, or remove them."
            )
        names = of_cells.categories.astype(str)
        if not 3 <= len(names) <= len(rows) // 3:
            raise ValueError(
                f".obs[{sample_key!r}] makes {len(names):,} samples of {len(rows):,} cells, and a comparison "
                "needs three or more samples of several cells. Pass the column that names each specimen."
            )
        samples = Batches(of_cells.codes.astype(int), len(names))
        batches = None if batch_key is None else read_batches(adata, (batch_key,))
        codes = np.zeros(len(rows), dtype=int) if batches is None else batches.codes[rows]
        cells = pd.crosstab(samples.codes, codes).to_numpy(float)
        if ((cells > 0).sum(axis=0) == 1).all():
            raise ValueError(
                f"Each batch in .obs[{batch_key!r}] holds one sample, so every difference between samples is "
                "confounded with the batch. Pass a column that several samples share, or leave batch_key out."
            )
        return cls(adata, sample_key, rows, samples, names, batch_key, cells, labels)

    def design(
        self, condition_key: str | None, control: Any, case: Any, donor_key: str | None
    ) -> tuple[DonorDesign | None, list[Any]]:
        """The comparison, and the names of its control and its case. Without a condition, all are `None`."""
        donors = self._donors(donor_key)
        if condition_key is None:
            if control is not None or case is not None:
                raise ValueError("control and case are labels of a column. Pass its name as condition_key.")
            return None, [None, None]
        conditions = self._of_samples(
            condition_key,
            "Each sample must have one condition: pass as sample_key a column that joins "
            "the two, and as donor_key the column that pairs them.",
        )
        compared = _compared(conditions, condition_key, control, case)
        if n_unknown := conditions.isna().sum():
            warn(f"Samples with no {condition_key!r} are on the map, and in no test. There are {n_unknown}.")
        design = DonorDesign.of(pd.Index(compared).get_indexer(conditions), donors, self.batches)

        n_controls, n_cases = np.bincount(design.is_case)
        units = "samples" if donor_key is None else "donors"
        too_few = ValueError(
            f"There are too few {units} for any test: {n_controls} with {compared[0]!r} and {n_cases} with "
            f"{compared[1]!r}. A test needs two of each or three pairs, and one more for each further batch. "
            "Leave condition_key out to get the map of samples alone."
        )
        if min(n_controls, n_cases) < LEAST_DONORS:
            raise too_few
        if design.is_confounded:
            raise ValueError(
                f"{condition_key!r} is confounded with the batch {self.batch_key!r}: no batch compares "
                f"{compared[1]!r} with {compared[0]!r}, so their effects cannot be told apart. Leave "
                "batch_key out only if you trust that the batches do not differ."
            )
        if design.freedom < LEAST_FREEDOM:
            raise too_few
        has_side = np.c_[design.is_case, ~design.is_case].T @ design.batches > 0
        if n_one_sided := (has_side.sum(axis=0) == 1).sum():
            warn(
                f"{n_one_sided} of the batches in .obs[{self.batch_key!r}] have only one {condition_key!r}. "
                "The tests allow for that. The map takes out a batch's mean, and so blurs the condition."
            )
        return design, [str(label) for label in compared]

    def _donors(self, donor_key: str | None) -> np.ndarray:
        """A number for each sample's donor."""
        if donor_key is None:
            return np.arange(len(self.names))
        donors = self._of_samples(donor_key, "Pass as sample_key a column that joins the two.")
        if donors.isna().any():
            raise ValueError(
                f"The samples {list(self.names[donors.isna()][:5])} have no donor in .obs[{donor_key!r}]. "
                "Give them one, or remove them."
            )
        return donors.codes.astype(int)

    def _of_samples(self, key: str, remedy: str) -> pd.Categorical:
        labels = read_labels(self.adata, key).array[self.rows]
        first = labels[np.unique(self.samples.codes, return_index=True)[1]]
        mixed = np.unique(self.samples.codes[labels.codes != first.codes[self.samples.codes]])
        if len(mixed):
            raise ValueError(
                f".obs[{key!r}] varies within {len(mixed)} samples of .obs[{self.sample_key!r}], such as "
                f"{self.names[mixed[0]]!r}. {remedy}"
            )
        return first.remove_unused_categories()


def _labelled(adata: AnnData, groupby: str, rows: np.ndarray) -> tuple[np.ndarray, pd.Categorical]:
    """Those of `rows` that have a label, and their labels."""
    labels = read_labels(adata, groupby).array
    rows = rows[labels.codes[rows] >= 0]
    labels = labels[rows].remove_unused_categories()
    if not 1 <= len(labels.categories) <= len(rows) // 3:
        raise ValueError(
            f".obs[{groupby!r}] makes {len(labels.categories):,} groups of {len(rows):,} cells. Pass as "
            "groupby a column of cell types or clusters, or leave it out."
        )
    return rows, labels


def _compared(conditions: pd.Categorical, key: str, control: Any, case: Any) -> list[Any]:
    labels = conditions.categories.tolist()
    if control is None:
        raise ValueError(
            f"Pass control, the label in .obs[{key!r}] to compare with. Available: {labels[:30]}."
        )
    require(control, labels, f"{key!r} label")
    others = [label for label in labels if label != control]
    if not others:
        raise ValueError(
            f"Every sample has {control!r} in .obs[{key!r}]. Pass another condition_key, or none."
        )
    if case is None and len(others) > 1:
        raise ValueError(f".obs[{key!r}] has more than two labels. Pass case, one of {others[:30]}.")
    if case is not None:
        require(case, others, f"label of {key!r}, besides the control,")
    return [labels[labels.index(control)], others[0 if case is None else others.index(case)]]
