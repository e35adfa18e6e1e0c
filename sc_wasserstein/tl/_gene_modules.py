"""Gene modules from the learned distances."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._matrices import spread
from .._report import warn
from .._store.distances import Stored
from .._store.modules import modules_record, write_modules
from .._store.target import writable
from ..metric.modules import Scorer, find_modules, signal_beyond_noise
from ..metric.profiles.components import stands_out

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import EllipsisType

    from anndata import AnnData
    from scipy import sparse

    from .._store.distances_schema import DistancesRecord
    from .._units import StatedUnits


def gene_modules(
    adata: AnnData,
    *,
    resolution: float = 1.0,
    min_genes: int = 5,
    layer: str | EllipsisType | None = ...,
    units: StatedUnits | None = None,
    key: str = "wsv",
    copy: bool = False,
) -> AnnData | None:
    """Group genes that are enriched in the same cells, and score each cell for each group.

    Only genes that stand above the noise take part, and data with no structure give no module and a
    warning. The modules come from the fit alone, so subsetting cells afterwards does not change them.
    `get.gene_modules` lists them.

    Parameters
    ----------
    adata
        After `tl.singular_vectors`.
    resolution
        Higher values give tighter modules, and usually more.
    min_genes
        Smaller groups are not modules.
    layer
        The expression to score, or `None` for `.X`. Left out, it is what `tl.singular_vectors` read.
        Counts are log-normalised.
    units
        Those of that expression, as for `tl.singular_vectors`. By default the fit's, unless it has changed.
    key
        The `key_added` of `tl.singular_vectors`.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    AnnData | None
        `None`, or the copy. These slots are set:

        - `.var["wsv_module"]`: each gene's module; missing for genes that are noise or stand alone. `M0`
          is the best supported.
        - `.obsm["wsv_module_scores"]`: a table with a column for each module. A score is the mean of the
          module's standardised genes, each weighted by `.var["wsv_signal"]`.
        - `.obs["wsv_M0"]` and so on: the same scores, for `sc.pl.umap(adata, color="wsv_M0")`.
        - `.uns["wsv_modules"]`: the settings, the `units`, and each module's `support`, a cautious estimate
          of the share of its score's variance that is not noise. No module has less than a half.
    """
    stored, target = Stored.of(adata, key), writable(adata, copy=copy)
    if not 0 < resolution < np.inf:
        raise ValueError(f"resolution must be positive and finite, not {resolution}.")
    expression = stored.expression(layer, units)
    genes = stored.genes(None)
    signal = stored.signal[genes].astype(np.float64)

    strength = _strength(signal, stored.record)
    modules = find_modules(stored.gene_distances(genes), strength, resolution, min_genes)
    if not len(modules.support):
        _warn_of_none(int((strength > 0).sum()), min_genes)
    is_member = modules.numbers >= 0
    members = genes[is_member]

    def blocks(rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        return (expression.units.log_normalise(block)[:, members] for block in expression.blocks(rows))

    scorer = Scorer.fit(
        blocks(np.flatnonzero(expression.is_cell)), modules.numbers[is_member], signal[is_member]
    )
    record = modules_record(
        scorer, adata.var_names[members], modules.support, expression.units, resolution, min_genes
    )
    write_modules(
        target, stored.keys, record, spread(modules.numbers, genes, adata.n_vars, fill=-1), scorer(blocks())
    )
    return target if copy else None


def _strength(signal: np.ndarray, record: DistancesRecord) -> np.ndarray:
    """How far each gene stands above the noise. None does if no component did; format 1 does not say."""
    if len(record["signal_to_noise"]) and not stands_out(record["signal_to_noise"]):
        return np.zeros(len(signal))
    settings, n_decomposed = record["settings"], len(record["model"]["profile_genes"])
    return signal_beyond_noise(signal, settings["n_components"], settings["n_sampled"], n_decomposed)


def _warn_of_none(n_clear: int, min_genes: int) -> None:
    if n_clear < min_genes:
        warn(f"There are no modules: {n_clear} genes stand above the noise, and a module needs {min_genes}.")
    else:
        warn(
            f"There are no modules: {n_clear:,} genes stand above the noise, but no {min_genes} of them are "
            "close and clear enough. For looser groups, lower resolution or min_genes."
        )
