"""The record that singular vectors keep in `.uns`: its fields, and how each is written and read."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from scipy import sparse

from ..metric.iteration.distance import Geometry
from ..metric.placing.embedding import Embedding
from ..metric.profiles.model import ProfileModel
from ..metric.profiles.scaling import Scaling
from .units import UnitsRecord, read_units, write_units
from .versions import FORMAT_VERSION

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd

    from ..metric import Metric
    from ..metric.iteration.half_sweep import Scale
    from ..metric.iteration.regularizers import Regularizer
    from ..metric.profiles.model import Profiles
    from ..metric.profiles.scaling import Transform
    from ..metric.settings import Settings
    from ..transport import Method
    from .keys import Keys


class GraphRecord(TypedDict):
    """What scanpy reads for `neighbors_key`. It must not be told of a metric that it lacks."""

    n_neighbors: int
    method: str
    metric: str
    use_rep: str
    random_state: int


class SettingsRecord(TypedDict):
    """The arguments as they were resolved, and what the fit chose."""

    method: Method
    layer: str | None
    transform: Transform
    regularizer: Regularizer
    #: For cells, then for genes.
    tau: np.ndarray
    epsilon: float
    scale: Scale
    max_iter: int
    tol: float
    n_restarts: int
    dense: bool
    random_state: int
    #: The columns of `.obs` that gave the batches, if any.
    batch_key: list[str]
    batch_tolerance: float
    read_as: str
    n_components: int
    n_landmarks: int
    #: The cells that genes and components were chosen on.
    n_sampled: int


class ModelRecord(TypedDict):
    """All that places a cell. Genes are positions in `genes`, since the object's own may be subset."""

    #: The names of all genes that the fit saw.
    genes: np.ndarray
    #: From expression to the scale of the fit: see `Scaling`.
    pseudocount: float | None
    gene_shares: np.ndarray
    #: From that scale to profiles and histograms: see `ProfileModel`.
    profile_genes: np.ndarray
    mean: np.ndarray
    projection: np.ndarray
    spread: np.ndarray
    #: What corrected profiles were multiplied by, if there were batches: see `Integration`.
    batch_weights: np.ndarray | None
    bins: np.ndarray
    basis: np.ndarray | None
    baseline: float
    #: From histograms to distances: see `Geometry`.
    cost: np.ndarray
    divisor: float
    accuracy: float
    #: From distances to coordinates: see `Embedding`.
    landmarks: Profiles
    offset: np.ndarray
    axes: np.ndarray
    #: The landmarks' scaled expression and their batches: see `Examples`. Formats 1 and 2 had neither.
    landmark_values: sparse.csr_matrix | None
    landmark_batches: np.ndarray | None


# "lambda" cannot be the name of an attribute.
DistancesRecord = TypedDict(
    "DistancesRecord",
    {
        "format_version": int,
        # Also in each cell's and gene's row, to tell fits apart after a concatenation. Format 1 had none.
        "fit": str | None,
        "connectivities_key": str,
        "distances_key": str,
        "params": GraphRecord,
        "settings": SettingsRecord,
        "units": UnitsRecord,
        # Each leading singular value over the largest that noise would give. Format 1 had none.
        "signal_to_noise": np.ndarray,
        "converged": bool,
        "mu": float,
        "lambda": float,
        "transport_share": dict[str, float],
        "restart_disagreement": float,
        "history": dict[str, np.ndarray],
        "model": ModelRecord,
    },
)


def write_record(
    metric: Metric,
    settings: Settings,
    layer: str | None,
    genes: pd.Index,
    keys: Keys,
    *,
    fit: str,
    dense: bool,
    batches: np.ndarray,
) -> DistancesRecord:
    found, history = metric.iteration, metric.iteration.history
    return {
        "format_version": FORMAT_VERSION,
        "fit": fit,
        "connectivities_key": keys.connectivities,
        "distances_key": keys.distances,
        "params": GraphRecord(
            n_neighbors=metric.neighbours.indices.shape[1] + 1,
            method="umap",
            metric="euclidean",
            use_rep=keys.coordinates,
            random_state=settings.seed,
        ),
        "settings": _write_settings(metric, settings, layer, dense),
        "units": write_units(metric.geometry.model.scaling.units),
        "signal_to_noise": metric.problem.signal_to_noise,
        "converged": bool(found.converged),
        "mu": found.row_singular_value,
        "lambda": found.column_singular_value,
        "transport_share": {"cells": found.transport_share[0], "genes": found.transport_share[1]},
        "restart_disagreement": metric.restart_disagreement,
        "history": {
            "hilbert_distance": history.hilbert_distance,
            "residual": history.residual,
            "mu": history.row_singular_value,
            "lambda": history.column_singular_value,
        },
        "model": _write_model(metric, genes, batches),
    }


def _write_settings(metric: Metric, settings: Settings, layer: str | None, dense: bool) -> SettingsRecord:
    return SettingsRecord(
        method=settings.method,
        layer=layer,
        transform=settings.transform,
        regularizer=settings.regularizer,
        tau=np.array(metric.iteration.tau, dtype=float),
        epsilon=settings.entropy,
        scale=settings.scale,
        max_iter=settings.max_iter,
        tol=metric.iteration.tol,
        n_restarts=settings.n_restarts,
        dense=dense,
        random_state=settings.seed,
        batch_key=list(settings.batch_key),
        batch_tolerance=settings.batch_tolerance,
        read_as=metric.geometry.model.scaling.units.kind,
        n_components=len(metric.problem.signal_to_noise),
        n_landmarks=len(metric.problem.iterated_cells),
        n_sampled=metric.problem.n_sampled,
    )


def _write_model(metric: Metric, genes: pd.Index, batches: np.ndarray) -> ModelRecord:
    geometry, model, embedding = metric.geometry, metric.geometry.model, metric.embedding
    return ModelRecord(
        genes=np.array(genes, dtype=object),
        pseudocount=model.scaling.pseudocount,
        gene_shares=model.scaling.shares,
        profile_genes=model.genes,
        mean=model.mean,
        projection=model.projection,
        spread=model.spread,
        batch_weights=None if metric.integration is None else metric.integration.weights,
        bins=metric.problem.bins,
        basis=model.basis,
        baseline=model.baseline,
        cost=geometry.cost,
        divisor=geometry.divisor,
        accuracy=geometry.accuracy,
        landmarks=embedding.landmarks,
        offset=embedding.offset,
        axes=embedding.axes,
        landmark_values=sparse.csr_matrix(metric.problem.landmark_values),
        landmark_batches=batches[metric.problem.landmarks],
    )


def read_geometry(record: DistancesRecord) -> Geometry:
    stored, settings = record["model"], record["settings"]
    scaling = Scaling(read_units(record["units"]), stored["pseudocount"], stored["gene_shares"])
    components = stored["profile_genes"], stored["mean"], stored["projection"], stored["spread"]
    return Geometry(
        ProfileModel(scaling, *components, stored["basis"], float(stored["baseline"])),
        cost=stored["cost"],
        method=settings["method"],
        epsilon=float(settings["epsilon"]),
        regularizer=settings["regularizer"],
        tau=float(settings["tau"][0]),
        divisor=float(stored["divisor"]),
        accuracy=float(stored["accuracy"]),
    )


def read_embedding(record: DistancesRecord) -> Embedding:
    stored = record["model"]
    return Embedding(stored["landmarks"], stored["offset"], stored["axes"])


def from_format_1(old: Mapping[str, Any], n_cells: int) -> DistancesRecord:
    """Format 1 nested the model, knew only natural logarithms, and did not count its sample."""
    geometry, chart = old["model"]["geometry"], old["model"]["chart"]
    profiler, genes = geometry["profiler"], old["model"]["genes"]
    as_given: dict[str, Any] = {
        "depth": 1.0,
        "shares": np.full(len(genes), 1 / len(genes)),
        "is_whole": False,
        "pseudocount": 1,
    }
    normalisation = profiler["normalisation"] or as_given
    pseudocount = {"auto": 3.0, "log1p": 1.0, None: None}[old["settings"]["transform"]]
    molecule = float(normalisation["pseudocount"]) / (pseudocount or 1)
    record: Any = dict(old)
    record["fit"] = None
    record["signal_to_noise"] = np.empty(0)
    record["settings"] = {
        **old["settings"],
        "batch_key": [],
        "batch_tolerance": 1.0,
        "n_sampled": min(n_cells, 20_000),
    }
    record["units"] = UnitsRecord(
        kind=old["settings"]["read_as"],
        base=math.e,
        depth=float(normalisation["depth"]) / molecule,
        molecule=molecule,
        totals_are_depth=bool(normalisation["is_whole"]),
        is_discrete=False,
    )
    record["model"] = ModelRecord(
        genes=genes,
        pseudocount=pseudocount,
        gene_shares=normalisation["shares"],
        profile_genes=profiler["columns"],
        mean=profiler["mean"],
        projection=profiler["projection"],
        spread=_poisson_spread(profiler["mean"], profiler["projection"]),
        batch_weights=None,
        bins=old["model"]["bins"],
        basis=profiler["basis"],
        baseline=0.0,
        cost=geometry["cost"],
        divisor=geometry["divisor"],
        accuracy=geometry["accuracy"],
        landmarks=chart["landmarks"],
        offset=chart["offset"],
        axes=chart["axes"],
        landmark_values=None,
        landmark_batches=None,
    )
    return record


def from_format_2(old: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 2 kept no expression, and treated panels as it did genes."""
    added = {"baseline": 0.0, "landmark_values": None, "landmark_batches": None}
    return {**old, "model": {**old["model"], **added}}


def _poisson_spread(mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Format 1 kept no spreads. These grow as the root of the mean, and make the first axis a unit vector."""
    spread = np.sqrt(mean + 0.02)
    return spread / np.linalg.norm(projection[:, 0] * spread)
