"""Read singular vectors back from an AnnData, which may have been subset, joined or saved since."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from .._matrices import in_memory, square_block
from .._read.annotation import gene_names, locate, read_column, require_one_modality
from .._read.matrix import read_expression
from .._report import warn
from ..matching.batches import Batches
from ..metric.mapping.reference import Examples, Reference
from .distances_schema import DistancesRecord, from_format_1, from_format_2, read_embedding, read_geometry
from .keys import Keys
from .units import read_units
from .versions import up_to_date

if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import EllipsisType

    import pandas as pd
    from anndata import AnnData

    from .._expression import Expression
    from .._units import StatedUnits, Units
    from ..metric import Geometry
    from ..metric.placing.embedding import Embedding
    from ..metric.profiles.model import Profiles

REFIT = "Run sw.tl.singular_vectors on this object"


def is_result(record: Any) -> bool:
    """Whether an entry of `.uns` is a record of singular vectors, in any format."""
    return hasattr(record, "keys") and {"format_version", "model", "history", "mu"} <= set(record)


@dataclass(frozen=True)
class Stored:
    """The singular vectors in an AnnData."""

    adata: AnnData
    keys: Keys
    record: DistancesRecord

    @classmethod
    def of(cls, adata: AnnData, key: str) -> Stored:
        require_one_modality(adata)
        if not is_result(adata.uns.get(key)):
            call = "adata" if key == "wsv" else f"adata, key_added={key!r}"
            was_joined = Keys.of(key).used in {*adata.obs.columns, *adata.var.columns}
            cause = ", which a concatenation drops" if was_joined else ""
            raise ValueError(
                f"There are no singular vectors in .uns[{key!r}]{cause}. Run sw.tl.singular_vectors({call})."
            )
        record = up_to_date(
            adata.uns[key], key, {1: lambda old: from_format_1(old, adata.n_obs), 2: from_format_2}
        )
        stored = cls(adata, Keys.of(key), record)
        stored._require_one_fit()
        return stored

    @property
    def geometry(self) -> Geometry:
        return read_geometry(self.record)

    @property
    def embedding(self) -> Embedding:
        return read_embedding(self.record)

    @property
    def units(self) -> Units:
        """The units of the expression that was fitted."""
        return read_units(self.record["units"])

    @property
    def layer(self) -> str | None:
        """Where that expression was."""
        return self.record["settings"]["layer"]

    @property
    def used_cells(self) -> np.ndarray:
        return self._slot("obs", self.keys.used).to_numpy(dtype=bool, na_value=False)

    @property
    def used_genes(self) -> np.ndarray:
        distances = self._slot("varp", self.keys.name)
        used = self._slot("var", self.keys.used).to_numpy(dtype=bool, na_value=False)
        if not used.any():
            raise ValueError(f"None of the genes that have distances is left after subsetting. {REFIT}.")
        # Joining parts along the genes leaves no entries between them, and the smaller part has at most half.
        least = 0.6 * (used.sum() - 1)
        if sparse.issparse(distances) and np.diff(distances.tocsr().indptr)[used].min() < least:
            raise ValueError(f"The distances between some genes were lost in a concatenation. {REFIT}.")
        return used

    @property
    def signal(self) -> np.ndarray:
        """Roughly the share of each gene's variance that is not noise; NaN for genes that took no part."""
        return self._slot("var", self.keys.signal).to_numpy()

    @property
    def coordinates(self) -> np.ndarray:
        """Every cell's coordinates, whose squared distances approximate the learned ones."""
        return np.asarray(self._slot("obsm", self.keys.coordinates))

    @property
    def graph(self) -> sparse.csr_array:
        """The distances from each cell to its neighbours."""
        return sparse.csr_array(self._slot("obsp", self.keys.distances))

    @property
    def batches(self) -> pd.Series:
        """Each cell's batch."""
        if self.record["model"]["batch_weights"] is None:
            raise ValueError(f"This result has only one batch. {REFIT}, with a batch_key that has several.")
        return self._slot("obs", self.keys.batch).astype("category")

    @property
    def uncorrected(self) -> np.ndarray:
        """Every cell's profile before its batch was corrected."""
        return np.asarray(self._slot("obsm", self.keys.uncorrected))

    def profiles(self, cells: np.ndarray) -> Profiles:
        """The profiles of the cells at these positions."""
        stored = self._slot("obsm", self.keys.profiles)
        return (sparse.csr_array(stored) if sparse.issparse(stored) else np.asarray(stored))[cells]

    def reference(self, cells: np.ndarray) -> Reference:
        """What new cells are mapped on to: the geometry, and the cells at these positions."""
        geometry, model, profiles = self.geometry, self.record["model"], self.profiles(cells)
        uncorrected, codes = profiles, np.zeros(len(cells), dtype=int)
        if model["batch_weights"] is not None:
            uncorrected, codes = self.uncorrected[cells], self.batches.cat.codes.to_numpy(int)[cells]
        if model["landmark_values"] is None or model["landmark_batches"] is None:
            examples = Examples.rebuilt(geometry.model, uncorrected, Batches.of(codes))
        else:
            stored = Examples(
                sparse.csr_array(model["landmark_values"]), Batches.of(model["landmark_batches"])
            )
            examples = stored.standing_for(*map(geometry.model.directions, (model["landmarks"], profiles)))
        return Reference(geometry, self.embedding, profiles, uncorrected, model["batch_weights"], examples)

    def expression(self, layer: str | EllipsisType | None, units: StatedUnits | None) -> Expression:
        """The object's expression as it is now; for `layer=...`, where the fit read it.

        Values that have not changed since keep the fit's units, and counts keep each cell's depth even if
        genes were dropped. Anything else is read afresh.
        """
        layer = self.layer if layer is ... else layer
        if units is None and self.keys.total in self.adata.obs.columns:
            as_fitted = read_expression(self.adata, layer, units=self.units, signed=True)
            dropped = self._slot("obs", self.keys.total).to_numpy() - as_fitted.totals
            if np.allclose(dropped, 0, atol=1e-4 * abs(as_fitted.totals).max()):
                return as_fitted
            is_still_counts = self.units.is_discrete and self.units.molecule == 1 and as_fitted.is_integer
            has_fewer_genes = self.adata.n_vars < len(self.record["model"]["genes"])
            if is_still_counts and has_fewer_genes and dropped.min() >= 0:
                return replace(as_fitted, dropped=dropped)
        return read_expression(self.adata, layer, units=units, signed=True)

    def cell_distances(self, cells: np.ndarray) -> np.ndarray | None:
        """The distances between the cells at these positions, if all pairs are stored."""
        distances = in_memory(self.adata.obsp.get(self.keys.name))
        # A concatenation makes them sparse, with zeros between its parts.
        return square_block(distances, cells) if isinstance(distances, np.ndarray) else None

    def model_genes(self, gene_symbols: str | None = None) -> np.ndarray:
        """The names, or symbols, of all genes that the fit saw."""
        names = np.asarray(self.record["model"]["genes"], dtype=object)
        if gene_symbols is None:
            return names
        symbols = dict(zip(self.adata.var_names, gene_names(self.adata, gene_symbols), strict=True))
        return np.array([symbols.get(name, name) for name in names], dtype=object)

    def genes(self, names: str | Iterable[str] | None, gene_symbols: str | None = None) -> np.ndarray:
        """The positions of these genes, or of all that have distances."""
        if names is None:
            return np.flatnonzero(self.used_genes)
        index = gene_names(self.adata, gene_symbols)
        positions = locate(names, index, "gene")
        named, is_used = index[positions], self.used_genes[positions]
        if left_out := list(named.difference(named[is_used])):
            symbols = "" if gene_symbols is None else f", gene_symbols={gene_symbols!r}"
            raise ValueError(
                f"{', '.join(left_out)} took no part in the result. To include a gene that some cell "
                f"expresses, run sw.tl.singular_vectors(adata, keep_genes={left_out}{symbols})."
            )
        return positions[is_used]

    def gene_distances(self, genes: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
        """The distances between the genes at these positions, or from them to `others`."""
        return square_block(self._slot("varp", self.keys.name), genes, others)

    def modules(self) -> pd.Series:
        """Each gene's module."""
        if self.keys.module not in self.adata.var.columns:
            raise ValueError(
                f"There are no modules in .var[{self.keys.module!r}]. Run sw.tl.gene_modules(adata)."
            )
        return self._slot("var", self.keys.module)

    def warn_if_integrated(self, labels: pd.Series) -> None:
        """Groups that are made of whole batches differ only by what the integration left."""
        if self.record["model"]["batch_weights"] is None or self.keys.batch not in self.adata.obs.columns:
            return
        if labels.nunique() > 1 and labels.groupby(self.batches.array, observed=True).nunique().max() == 1:
            warn(
                f"Each batch has one label of {labels.name!r}, so the integration has removed much of what "
                "sets those labels apart. Compare them with sw.tl.compare_samples, or fit without batch_key."
            )

    def _slot(self, attribute: str, name: str) -> Any:
        holder = getattr(self.adata, attribute)
        is_table = attribute in ("obs", "var")
        if name not in (holder.columns if is_table else holder):
            raise ValueError(
                f"The result has lost .{attribute}[{name!r}], as it does in a concatenation or in .raw. "
                f"{REFIT}."
            )
        return read_column(holder, name) if is_table else in_memory(holder[name])

    def _require_one_fit(self) -> None:
        for attribute, items in (("obs", "cells"), ("var", "genes")):
            if self.keys.fit in getattr(self.adata, attribute).columns:
                fits = self._slot(attribute, self.keys.fit).dropna()
                if n_foreign := (fits != self.record["fit"]).sum():
                    raise ValueError(
                        f"{n_foreign:,} {items} come from a separate fit, as after a concatenation, and "
                        f"distances from two fits cannot be compared. {REFIT}, or use sw.tl.map_cells."
                    )
