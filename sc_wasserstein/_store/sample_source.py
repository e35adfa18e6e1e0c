"""Where a comparison of samples finds its cells: in stored singular vectors, or in the user's coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from .._read.coordinates import read_coordinates
from .._read.matrix import read_expression, read_outside
from .._report import warn
from ..matching.batches import Batches
from ..samples.alignment import aligned, halves_joined
from ..samples.values import Values
from .distances import Stored, is_result

if TYPE_CHECKING:
    from types import EllipsisType

    from anndata import AnnData

    from .._read.cohort import Cohort
    from .._units import StatedUnits
    from .._workers import Workers
    from ..samples.states import States


@dataclass(frozen=True)
class FromFit:
    stored: Stored
    #: The call that integrates the samples.
    remedy: str

    @property
    def is_used(self) -> np.ndarray:
        return self.stored.used_cells

    def values(
        self, rows: np.ndarray, layer: str | EllipsisType | None, units: StatedUnits | None
    ) -> Values | None:
        if layer is ... and self.stored.layer is None and self.stored.adata.X is None:
            return None
        expression = self.stored.expression(layer, units)
        if layer is ... and expression.is_signed and self.stored.units.kind in ("counts", "logarithms"):
            warn(
                "The values have been scaled since the fit, so genes get differences of means, and fewer are "
                "found. For fold changes, pass the layer with the counts, or use adata.raw.to_adata()."
            )
        if expression.dropped is not None:
            return Values(replace(expression, dropped=None), rows, expression.dropped)
        return Values(expression, rows, read_outside(self.stored.adata, expression))

    def places(self, cohort: Cohort) -> np.ndarray:
        """Where the cells lie once all that sets their sample apart is gone."""
        if not self._has_integrated(cohort):
            raise ValueError(
                f"The fit did not integrate the samples of .obs[{cohort.sample_key!r}], so a type that "
                f"shifts would seem to vanish while another appears. Run {self.remedy} first, or pass "
                "labels as groupby."
            )
        directions = self.stored.geometry.model.directions(self.stored.profiles(cohort.rows))
        return halves_joined(directions, cohort.samples, cohort.batches)

    def profiles(self, cohort: Cohort, states: States, values: Values | None, workers: Workers) -> np.ndarray:
        """The cells as they were measured. While the fit's molecules are there, depth is kept out."""
        model, names = self.stored.geometry.model, self.stored.adata.var_names
        fitted = make_index_unique(pd.Index(self.stored.model_genes()))[model.genes]
        genes, pseudocount = make_index_unique(names).get_indexer(fitted), model.scaling.pseudocount
        if values is None or not values.are_counted or pseudocount is None or (genes < 0).any():
            return self._scores(cohort.rows)
        return values.linear_scores(Batches.of(states.leaves), genes, model.projection, pseudocount, workers)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        model = self.stored.geometry.model
        profiles = self.stored.uncorrected[rows] if self._has_batches else self.stored.profiles(rows)
        return np.asarray(model.scores(profiles) if model.basis is None else profiles, dtype=np.float64)

    @property
    def _has_batches(self) -> bool:
        return self.stored.keys.uncorrected in self.stored.adata.obsm

    def _has_integrated(self, cohort: Cohort) -> bool:
        """Whether no batch of the fit holds cells of two samples."""
        if not self._has_batches:
            return False
        batches = self.stored.batches.cat.codes.to_numpy()[cohort.rows]
        return pd.Series(cohort.samples.codes).groupby(batches).nunique().max() == 1


@dataclass(frozen=True)
class FromCoordinates:
    adata: AnnData
    points: np.ndarray

    @property
    def is_used(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    def values(
        self, rows: np.ndarray, layer: str | EllipsisType | None, units: StatedUnits | None
    ) -> Values | None:
        """There are none if `.X` is missing, or only a placeholder."""
        layer = None if layer is ... else layer
        if layer is None and (self.adata.X is None or self.adata.n_vars == 0):
            return None
        expression = read_expression(self.adata, layer, units=units, signed=True)
        if not expression.n_detected.any():
            return None
        return Values(expression, rows, read_outside(self.adata, expression))

    def places(self, cohort: Cohort) -> np.ndarray:
        directions = aligned(self.points[cohort.rows], cohort.samples)
        return halves_joined(directions, cohort.samples, cohort.batches)

    def profiles(self, cohort: Cohort, states: States, values: Values | None, workers: Workers) -> np.ndarray:
        return self.points[cohort.rows]


def read_source(adata: AnnData, sample_key: str, use_rep: str | None, key: str) -> FromFit | FromCoordinates:
    if use_rep is not None:
        return FromCoordinates(adata, read_coordinates(adata, use_rep, np.arange(adata.n_obs)))
    name = "" if key == "wsv" else f", key_added={key!r}"
    remedy = f"sw.tl.singular_vectors(adata, batch_key={sample_key!r}{name})"
    if not is_result(adata.uns.get(key)):
        raise ValueError(f"There are no singular vectors in .uns[{key!r}]. Run {remedy}, or pass use_rep.")
    return FromFit(Stored.of(adata, key), remedy)
