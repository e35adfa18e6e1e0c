"""The cells of another matrix, on the scale and in the genes of a fitted model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._gaps import measured_genes
from ..._limits import sample
from ..._matrices import unit
from ..profiles.genes import count_detections

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..._expression import Expression
    from ..._workers import Workers
    from ..profiles.model import ProfileModel, Profiles
    from .reference import Examples

#: The cells that show a query's depth and the genes that it measured.
CELLS_EXAMINED = 1000
#: Measurements that reach this many times the reference's are on another scale.
OFF_SCALE = 10


@dataclass(frozen=True)
class Query:
    """The `rows` of `expression` that have a profile."""

    expression: Expression
    rows: np.ndarray
    profiles: Profiles
    #: Adapted to the units of `expression`, and to the genes that it has.
    model: ProfileModel
    #: From the columns of `expression` to the genes that the fit saw, and which of those it measured.
    alignment: sparse.csr_array
    is_measured: np.ndarray
    #: The reference's examples, had they measured only those.
    examples: Examples
    #: The rank correlation between the genes' levels here and in the reference.
    agreement: float

    @classmethod
    def read(
        cls,
        expression: Expression,
        model: ProfileModel,
        examples: Examples,
        located: np.ndarray,
        workers: Workers,
    ) -> Query:
        """`located` gives the position in `expression` of each gene that the fit saw, or −1."""
        is_named = located >= 0
        ones, positions = np.ones(is_named.sum(), np.float32), (located[is_named], np.flatnonzero(is_named))
        alignment = sparse.csr_array((ones, positions), shape=(expression.shape[1], len(located)))
        cells = np.flatnonzero(model.scaling.cells_in(expression))
        if len(cells) == 0:
            raise ValueError("None of the new cells expresses any gene. Check .X or layer.")
        some = expression.take(cells[sample(len(cells), CELLS_EXAMINED, seed=0)]) @ alignment

        is_measured = is_named.copy()
        both = [values[:, is_named] for values in (some, examples.values)]
        sizes = np.array([values.shape[0] for values in both])
        is_measured[is_named] = measured_genes(np.array(list(map(count_detections, both))), sizes)[0]
        scaling = model.scaling.adapted(expression.units, some, is_measured)
        on_shared = replace(examples, values=model.scaling.within(examples.values, is_measured))
        if model.basis is None:  # such profiles have no scale, nor have examples that were rebuilt from them
            level = scaling(some).sum(axis=1).mean() / on_shared.values.sum(axis=1).mean()
            on_shared = replace(on_shared, values=on_shared.values * np.float32(level))
        elif scaling.units.kind == "measurements" and some.max() > OFF_SCALE * examples.values.max():
            raise ValueError(
                f"The new cells' values reach {some.max():.3g}, and the reference's measurements about "
                f"{examples.values.max():.3g}. Transform them as the reference was."
            )
        adapted = replace(_from_shared_genes(model, examples, on_shared, is_measured), scaling=scaling)

        profiles, has_genes = adapted.read(expression, workers, alignment)
        rows = np.flatnonzero(has_genes)
        if len(rows) == 0:
            raise ValueError(
                "None of the new cells expresses any of the reference's genes. Check .X or layer."
            )
        return cls(
            expression,
            rows,
            profiles[rows],
            adapted,
            alignment,
            is_measured,
            on_shared,
            _agreement(some, model),
        )

    def blocks(self, cells: np.ndarray | slice = slice(None)) -> Iterator[sparse.csr_array]:
        """Yield the expression of the cells at these ascending positions, in the genes that the fit saw."""
        for block in self.expression.blocks(self.rows[cells]):
            yield block @ self.alignment


def _agreement(cells: sparse.csr_array, model: ProfileModel) -> float:
    from scipy.stats import rankdata

    levels = np.array([abs(cells).sum(axis=0), model.scaling.shares])
    ranks = rankdata(levels[:, levels.all(axis=0)], axis=1)
    first, second = unit(ranks - (ranks.shape[1] + 1) / 2)
    return float(first @ second)


def _from_shared_genes(
    model: ProfileModel, examples: Examples, on_shared: Examples, is_measured: np.ndarray
) -> ProfileModel:
    """The model that best gives the examples their scores from the genes that a query has.

    A missing gene's part in the scores is predicted from the part of the others, by regression.
    """
    is_present = is_measured[model.genes]
    if model.basis is None or is_present.all():
        return model
    values = on_shared.values[:, model.genes]
    partial = replace(model, mean=values.mean(axis=0), projection=model.projection * is_present[:, None])
    own, whole = partial.scores(values), model.scores(examples.values[:, model.genes])
    # A ridge towards no change, for a reference with few cells.
    ridge = np.square(own).mean(axis=0).min() * np.eye(own.shape[1])
    slopes = np.linalg.solve(own.T @ own + ridge, own.T @ (whole - whole.mean(axis=0)) + ridge)
    projection = (partial.projection @ slopes).astype(np.float32)
    mean = partial.mean - np.linalg.lstsq(projection.T, whole.mean(axis=0))[0]
    return replace(model, mean=mean, projection=projection)
