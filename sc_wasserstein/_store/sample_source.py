"""Where a comparison of samples finds its cells: in stored singular vectors, or in the user's coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._read.cells import read_coordinates
from .._read.matrix import read_expression, read_outside
from ..samples.alignment import aligned
from ..samples.genes import Genes
from .distances import Stored, is_result

if TYPE_CHECKING:
    from types import EllipsisType

    from anndata import AnnData

    from .._read.cohort import Cohort
    from .._units import StatedUnits


@dataclass(frozen=True)
class FromFit:
    stored: Stored
    #: The call that integrates the samples.
    remedy: str

    @property
    def is_used(self) -> np.ndarray:
        return self.stored.used_cells

    def profiles(self, rows: np.ndarray) -> np.ndarray:
        """The cells as they were measured, with what sets their sample apart."""
        profiles = self.stored.uncorrected[rows] if self._has_batches else self.stored.profiles(rows)
        model = self.stored.geometry.model
        return (model.scores(sparse.csr_array(profiles)) if model.basis is None else profiles).astype(
            np.float64
        )

    def integrated(self, cohort: Cohort) -> np.ndarray:
        """The cells without that."""
        if not (
            self._has_batches and _is_within(self.stored.batches.cat.codes.to_numpy()[cohort.rows], cohort)
        ):
            raise ValueError(
                f"The fit did not integrate the samples of .obs[{cohort.sample_key!r}], so a type that "
                f"shifts would seem to vanish while another appears. Run {self.remedy} first, or pass "
                "labels as groupby."
            )
        return self.stored.geometry.model.directions(self.stored.profiles(cohort.rows))

    def genes(
        self, rows: np.ndarray, layer: str | EllipsisType | None, units: StatedUnits | None
    ) -> Genes | None:
        if layer is ... and self.stored.layer is None and self.stored.adata.X is None:
            return None
        expression = self.stored.expression(layer, units)
        outside = (
            read_outside(self.stored.adata, expression) if expression.dropped is None else expression.dropped
        )
        return Genes(replace(expression, dropped=None), rows, outside)

    @property
    def _has_batches(self) -> bool:
        return self.stored.keys.uncorrected in self.stored.adata.obsm


@dataclass(frozen=True)
class FromCoordinates:
    adata: AnnData
    points: np.ndarray

    @property
    def is_used(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    def profiles(self, rows: np.ndarray) -> np.ndarray:
        return self.points[rows]

    def integrated(self, cohort: Cohort) -> np.ndarray:
        return aligned(self.points[cohort.rows], cohort.samples)

    def genes(
        self, rows: np.ndarray, layer: str | EllipsisType | None, units: StatedUnits | None
    ) -> Genes | None:
        """There are none if `.X` is missing, or only a placeholder."""
        layer = None if layer is ... else layer
        if layer is None and (self.adata.X is None or self.adata.n_vars == 0):
            return None
        expression = read_expression(self.adata, layer, units=units, signed=True)
        return (
            Genes(expression, rows, read_outside(self.adata, expression))
            if expression.n_detected.any()
            else None
        )


def read_source(adata: AnnData, sample_key: str, use_rep: str | None, key: str) -> FromFit | FromCoordinates:
    if use_rep is not None:
        return FromCoordinates(adata, read_coordinates(adata, use_rep, np.arange(adata.n_obs)))
    name = "" if key == "wsv" else f", key_added={key!r}"
    remedy = f"sw.tl.singular_vectors(adata, batch_key={sample_key!r}{name})"
    if not is_result(adata.uns.get(key)):
        raise ValueError(f"There are no singular vectors in .uns[{key!r}]. Run {remedy}, or pass use_rep.")
    return FromFit(Stored.of(adata, key), remedy)


def _is_within(batches: np.ndarray, cohort: Cohort) -> bool:
    """Whether no batch holds cells of two samples."""
    return np.unique(np.c_[batches, cohort.samples.codes], axis=0).shape[0] == len(np.unique(batches))
