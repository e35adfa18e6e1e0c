"""Wasserstein singular vectors of an AnnData."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._read.annotation import gene_names, locate, read_gene_mask, read_highly_variable, require
from .._read.batches import as_names, numbered, read_batches
from .._read.matrix import read_expression, read_genes, read_proteins
from .._report import logger, warn
from .._seeds import seed_from
from .._store.keys import Keys
from .._store.target import writable
from .._store.write_distances import require_free, require_free_for_batches, write_metric
from .._workers import Workers
from ..metric._singular_vectors import fit_metric
from ..metric.problem import GeneChoice
from ..metric.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from types import EllipsisType

    import pandas as pd
    from anndata import AnnData
    from distributed import Client

    from .._units import StatedUnits
    from ..metric import Metric


def singular_vectors(
    adata: AnnData,
    *,
    batch_key: str | Sequence[str] | None = None,
    batch_tolerance: float = 1.0,
    method: Literal["bound", "sinkhorn", "exact"] = "bound",
    layer: str | None = None,
    units: StatedUnits | None = None,
    mask_var: str | np.ndarray | EllipsisType | None = ...,
    keep_genes: str | Iterable[str] | None = None,
    gene_symbols: str | None = None,
    transform: Literal["auto", "log1p"] | None = "auto",
    regularizer: Literal["spectral", "l1", "l2"] = "spectral",
    tau: float | Sequence[float] | None = None,
    epsilon: float | None = None,
    scale: Literal["mean", "max"] = "mean",
    start: str | np.ndarray | None = None,
    max_iter: int = 50,
    tol: float | None = None,
    n_restarts: int = 0,
    n_neighbors: int = 15,
    dense: bool | None = None,
    key_added: str = "wsv",
    n_jobs: int | None = None,
    client: Client | None = None,
    random_state: int | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Learn distances between cells and between genes together, without labels.

    Cells are compared by the cost of moving one's expression on to the other's, under the distances
    between genes; genes are compared likewise, under the distances between cells. The two are
    updated in turn until they agree (Huizing, Cantini and Peyré, 2022).

    Parameters
    ----------
    adata
        Raw counts or log-normalised expression, best with all genes; or a panel of proteins, as antibody
        counts or as cytometry before or after arcsinh.
    batch_key
        The column of `.obs` that names each cell's donor, run or other batch; with several, each
        combination is a batch. Every result then describes what the batches share, and a kind of cell
        that only some of them have stays apart.
    batch_tolerance
        How readily cells are matched across batches. Try 2 if known types stay split by batch, and 0.5
        if different types merge.
    method
        `"bound"` is a closed-form lower bound on the Sinkhorn divergence, which ranks pairs alike
        in a small part of the time. `"sinkhorn"` is that divergence, run to convergence.
        `"exact"` is unregularised transport, and the only one that is a metric.
    layer
        Read this layer instead of `.X`.
    units
        What the values are, if they should not be detected: `"counts"` (raw, corrected or CPM); `"ln"`,
        `"log2"` or `"log10"` of one plus those; linear `"intensities"`; or `"measurements"` to use as given.
    mask_var
        The only genes to use: a `.var` column or an array of booleans, or `None` for all. Left out, up
        to 3,000 are chosen, and any in `.var["highly_variable"]` get distances too. Features that
        `.var["feature_types"]` does not call gene expression take part only if marked or named.
    keep_genes
        Genes that must have distances, besides those.
    gene_symbols
        The column of `.var` in which to look up `keep_genes`.
    transform
        How expression becomes histograms. `"auto"` log-normalises, then keeps the enrichment that
        stands above the noise. `"log1p"` only log-normalises counts. `None` takes values as given.
    regularizer
        R, a fixed distance that is added to transport: the chord between principal components, or
        a norm of the difference between histograms.
    tau
        The weight of R, or one for cells and one for genes. By default, transport makes up 60% of
        the mean distance.
    epsilon
        Entropy, as a fraction of the cost's scale. By default 1.5 of the mean, or 0.1 of the maximum.
    scale
        Whether the mean or the largest distance is set to one.
    start
        A first cost between genes: a `.varp` key, or a matrix over all genes. By default, their R.
    max_iter
        The most sweeps.
    tol
        Stop when the equations hold to this relative error: by default 0.01 for the bound, 0.006
        for Sinkhorn and 0.001 for exact transport. Zero runs every sweep.
    n_restarts
        Check that the answer is unique, by running again from this many random costs.
    n_neighbors
        The size of a neighbourhood, counting the cell itself.
    dense
        Whether to store the distances between all cells. By default, up to 5,000 cells.
    key_added
        Replaces `"wsv"` in the names of the slots.
    n_jobs
        Threads; by default all cores. The result does not depend on it.
    client
        A Dask client, to work on its cluster instead.
    random_state
        Seeds the sample of an object of over 20,000 cells, and the restarts. Nothing else is random.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    AnnData | None
        `None`, or the copy. These slots are set:

        - `.obsp["wsv"]`: distances between all cells, if `dense`; NaN for cells with no expression.
        - `.obsp["wsv_distances"]`, `.obsp["wsv_connectivities"]`: the graph for `neighbors_key="wsv"`.
        - `.obsm["X_wsv"]`: up to 50 coordinates, whose squared distances approximate the cell distances.
        - `.obsm["wsv_profiles"]`: what `get.cell_distances` and the explanations read.
        - `.varp["wsv"]`: distances between genes; a sparse block if only some are used.
        - `.obs["wsv_used"]`, `.var["wsv_used"]`: what took part; and in `"wsv_fit"`, in which fit.
        - With several batches, `.obs["wsv_batch"]`; `.obs["wsv_matched"]`, which is near one if other batches
          have cells as near as the cell's own, and near zero for a type that they lack; and
          `.obsm["wsv_uncorrected"]`, the profiles before the correction.
        - `.obs["wsv_total"]`: each cell's sum in the input.
        - `.var["wsv_signal"]`: roughly the share of a gene's variance that is not noise.
        - `.uns["wsv"]`: `converged`, the `history`, `lambda`, `mu`, the `transport_share`, the
          `restart_disagreement`, the input's `units`, the components' `signal_to_noise`, the resolved
          `settings` and the `model`.

    Warns
    -----
    ConvergenceWarning
        If `max_iter` sweeps were not enough, or restarts disagree.
    DataWarning
        If batches may share no cells, cells are empty, genes in `keep_genes` have no expression, or
        nothing stands above the noise.

    Examples
    --------
    ```python
    sw.tl.singular_vectors(adata)
    sc.tl.umap(adata, neighbors_key="wsv")
    sw.get.nearest_genes(adata, "MS4A1")
    ```
    """
    keys, workers, target = Keys.of(key_added), Workers(n_jobs, client), writable(adata, copy=copy)
    require_free(adata, keys)
    if isinstance(start, str):
        require(start, adata.varp, ".varp key")
    batch_columns = as_names(batch_key)
    settings = Settings(
        method=method,
        transform=transform,
        regularizer=regularizer,
        tau=tau,
        epsilon=epsilon,
        scale=scale,
        start=adata.varp[start] if isinstance(start, str) else start,
        max_iter=max_iter,
        tol=tol,
        n_restarts=n_restarts,
        n_neighbors=n_neighbors,
        dense=dense,
        seed=seed_from(random_state),
        batch_key=batch_columns,
        batch_tolerance=batch_tolerance,
    )
    labels = read_batches(adata, batch_columns)
    if labels is not None:
        require_free_for_batches(adata, keys)
    names = gene_names(adata, gene_symbols)
    is_named = np.isin(
        np.arange(adata.n_vars), locate(() if keep_genes is None else keep_genes, names, "gene")
    )
    choice = _choose_genes(adata, mask_var, is_named)
    is_asked_for = is_named if choice.mask is None else is_named | choice.mask
    expression = read_expression(adata, layer, units=units, features=is_asked_for)
    is_in_use = expression.is_gene if choice.mask is None else is_asked_for
    expression = expression.for_distances(is_protein=bool(read_proteins(adata)[is_in_use].all()))

    batches = None if labels is None else numbered(labels)
    metric = fit_metric(expression, choice, batches, settings, workers)
    _warn_about(metric, settings, adata.n_obs, names, is_named)
    if labels is not None:
        _warn_about_batches(metric, labels)

    write_metric(target, keys, metric, settings, layer, expression.totals, labels)
    chosen = target.uns[key_added]["settings"]
    logger.info("Used %d cells and %d genes: %s", len(metric.rows), len(metric.columns), chosen)
    return target if copy else None


def _choose_genes(adata: AnnData, mask_var: Any, is_named: np.ndarray) -> GeneChoice:
    if mask_var is None:
        return GeneChoice(mask=read_genes(adata), keep=is_named)
    if mask_var is not ...:
        return GeneChoice(mask=read_gene_mask(adata, mask_var), keep=is_named)
    return GeneChoice(mask=None, keep=is_named | read_highly_variable(adata))


def _warn_about(
    metric: Metric, settings: Settings, n_cells: int, names: pd.Index, is_named: np.ndarray
) -> None:
    if n_empty := n_cells - len(metric.rows):
        warn(
            f"{n_empty:,} cells express none of the genes in use, or so few that they look like empty "
            "droplets. They get NaN distances and no neighbours; sc.pp.filter_cells removes such cells."
        )
    if lost := list(names[np.setdiff1d(np.flatnonzero(is_named), metric.columns)]):
        warn(f"These of keep_genes get no distances, as they are zero in every sampled cell: {lost}.")
    if settings.transform is not None and not metric.problem.has_structure:
        warn(
            "The cells show no structure above what noise would give, so their neighbours, and the genes', "
            "may be near by chance. Do not read clusters into them. The result is stored all the same."
        )


def _warn_about_batches(metric: Metric, labels: pd.Categorical) -> None:
    assert metric.integration is not None
    has_cells = np.isin(np.arange(len(labels.categories)), labels.codes[metric.rows])
    if left := list(labels.categories[has_cells & (metric.integration.support < 0.5)]):
        warn(
            f"Nothing shows that the batches {left[:10]} share a kind of cell with the others, so they were "
            "left where they are. A batch of one type cannot be told from a strong batch effect: if you know "
            "that it is one, raise batch_tolerance. If each batch is another type, leave batch_key out."
        )
    elif metric.integration.may_be_types:
        warn(
            "Each batch looks like one kind of cell, far from the others, and they were merged as the same "
            "kind. That is right for one cell line. If they are sorted cell types, leave batch_key out."
        )
