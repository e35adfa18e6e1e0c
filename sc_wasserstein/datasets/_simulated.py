"""Simulations in which the right answer is known."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.linalg import circulant
from scipy.spatial.distance import cdist

from ._record import record

HUIZING = "Simulated, after Huizing, Cantini and Peyré (2022)."
SAIDI = "Simulated, after Saidi, Mena, Wasserman and Gunsilius (2026)."
STATES = ["alpha", "beta", "gamma"]


def translated_bumps(*, n_bins: int = 50, width: float = 0.05) -> AnnData:
    """Simulated histograms: one Gaussian bump, moved bin by bin round a circle of length one.

    The matrix is circulant, so a cost learned from it can depend only on the shift between two
    bumps. Rows are histograms already: pass `transform=None`.

    Parameters
    ----------
    n_bins
        Number of bins, and of bumps.
    width
        Standard deviation of the bump.

    Returns
    -------
    AnnData
        Bumps by bins, with `.obs["position"]` and `.var["position"]` in [0, 1), and the distance
        round the circle between two bumps in `.obsp["shift"]`.
    """
    _require_at_least(2, n_bins=n_bins)
    if not width > 0:
        raise ValueError(f"width must be positive, not {width}.")
    steps = np.arange(n_bins)
    shift = circulant(np.minimum(steps, n_bins - steps) / n_bins)
    adata = AnnData(
        _bumps(shift / width),
        obs=_numbered("bump", position=steps / n_bins),
        var=_numbered("bin", position=steps / n_bins),
        obsp={"shift": shift},
    )
    return record(adata, "translated_bumps", "simulated", HUIZING)


def location_scale(*, n_locations: int = 9, n_scales: int = 4, n_bins: int = 80) -> AnnData:
    """Simulated histograms: Gaussians on a line, for a grid of means m and standard deviations s.

    Between two of them, W₂² = (m − m′)² + (s − s′)². Rows are histograms already: pass `transform=None`.

    Parameters
    ----------
    n_locations
        Number of means, from −1 to 1.
    n_scales
        Number of standard deviations, from 0.2 to 0.5.
    n_bins
        Number of bins, from −3 to 3.

    Returns
    -------
    AnnData
        Gaussians by bins, with `.obs["location"]`, `.obs["scale"]`, `.var["position"]`, and the
        true W₂ (rooted, before binning) in `.obsp["w2"]`.
    """
    _require_at_least(1, n_locations=n_locations, n_scales=n_scales)
    _require_at_least(2, n_bins=n_bins)
    location = np.tile(np.linspace(-1, 1, n_locations), n_scales)
    scale = np.repeat(np.linspace(0.2, 0.5, n_scales), n_locations)
    position = np.linspace(-3, 3, n_bins)
    obs = _numbered("bump", location=location, scale=scale)
    adata = AnnData(
        _bumps((position - location[:, None]) / scale[:, None]),
        obs=obs,
        var=_numbered("bin", position=position),
        obsp={"w2": cdist(obs, obs)},
    )
    return record(adata, "location_scale", "simulated", HUIZING)


def gaussian_trends(*, n_cells: int = 400, random_state: int | None = 0) -> AnnData:
    """Simulated Gaussians in the plane that follow Wasserstein parallel trends exactly.

    The reference moves, stretches and shears under the field a + A(x − m). The target starts
    elsewhere with another shape, and follows the parallel transport of that field. Both baselines
    have diagonal covariances, with variances v and w, which gives the transport a closed form that
    owes nothing to this package's solvers: a stays, and Aᵢⱼ is multiplied by √((vᵢ + vⱼ) / (wᵢ + wⱼ)).

    Parameters
    ----------
    n_cells
        Number of cells in each group at each time.
    random_state
        Seed.

    Returns
    -------
    AnnData
        Cells by two signed coordinates, with `.obs["group"]` (`reference`, `target`) and
        `.obs["time"]` (0, 1). The reference is sampled afresh at each time, as in an experiment. The
        target's later cells are the true fates of its baseline cells, in the same order.
        `.uns["truth"][group]` holds the `mean` and `covariance` of the population, indexed by time.
    """
    _require_at_least(1, n_cells=n_cells)
    means = np.array([[0.0, 0.0], [-1.0, 6.0]])
    variances = np.array([[1.0, 0.16], [0.25, 2.56]])
    drift, strain = np.array([6.0, 1.0]), np.array([[0.3, 0.5], [0.5, -0.2]])
    pair_sums = variances[:, :, None] + variances[:, None, :]
    maps = np.eye(2) + strain * np.sqrt(pair_sums[0] / pair_sums)

    noise = np.random.default_rng(random_state).standard_normal((2, 2, n_cells, 2))
    noise[1, 1] = noise[1, 0]  # the target is followed cell by cell
    clouds, truth = [], {}
    for i, group in enumerate(["reference", "target"]):
        mean = np.stack([means[i], means[i] + drift])
        root = np.sqrt(variances[i])[:, None] * np.stack([np.eye(2), maps[i]])
        clouds.append(mean[:, None] + noise[i] @ root)
        truth[group] = {"mean": mean, "covariance": root.mT @ root}
    adata = AnnData(
        np.reshape(clouds, (-1, 2)).astype(np.float32),
        obs=_numbered(
            "cell",
            group=pd.Categorical(np.repeat(list(truth), 2 * n_cells)),
            time=np.tile(np.repeat([0, 1], n_cells), 2),
        ),
        var=pd.DataFrame(index=["x", "y"]),
        uns={"truth": truth},
    )
    return record(adata, "gaussian_trends", "simulated", SAIDI)


def simulated_response(
    *, n_groups: int = 4, n_cells: int = 100, n_genes: int = 120, random_state: int | None = 0
) -> AnnData:
    """Simulated counts: groups that mix three cell states, before and after a stimulus.

    Groups are like donors. Each has its own proportions of the states and a small offset on every
    gene. Each state has markers, some genes respond in every state and some in only one, so the
    average response of one group is wrong for another.

    Parameters
    ----------
    n_groups
        Number of groups.
    n_cells
        Number of cells in each group in each condition.
    n_genes
        Number of genes, at least ten. Each set of markers or of responding genes is a tenth of them.
    random_state
        Seed.

    Returns
    -------
    AnnData
        Sparse Poisson counts, with `.obs["group"]` (`g0`, `g1`, …), `.obs["condition"]` (`ctrl`,
        then `stim`) and `.obs["state"]` (`alpha`, `beta`, `gamma`). `.var["marker_of"]` and
        `.var["responds_in"]` name a state, `all` or `none`. `.varm["log_fold_change"]` is the natural
        logarithm of the true change in expected counts, genes by states. A cell's total stays the same, so
        the genes that do not respond fall a little.
    """
    _require_at_least(1, n_groups=n_groups, n_cells=n_cells)
    _require_at_least(10, n_genes=n_genes)
    rng = np.random.default_rng(random_state)
    tenth = np.arange(n_genes) * 10 // n_genes
    marker_of = np.array([*STATES, *["none"] * 7])[tenth]
    responds_in = np.array([*["none"] * 3, *STATES, "all", *["none"] * 3])[tenth]
    states = np.array(STATES)[:, None]
    baseline = rng.normal(0, 0.5, n_genes) + rng.uniform(1.5, 2.5, n_genes) * (marker_of == states)
    response = rng.uniform(1, 2, n_genes) * ((responds_in == states) | (responds_in == "all"))

    # Both conditions get the same states, so that the response is all that separates them.
    mixes = [rng.choice(3, n_cells, p=shares) for shares in rng.dirichlet([4, 4, 4], n_groups)]
    state = np.repeat(mixes, 2, axis=0).ravel()
    group = np.repeat(np.arange(n_groups), 2 * n_cells)
    stimulated = np.tile(np.repeat([0, 1], n_cells), n_groups)
    offset = rng.normal(0, 0.15, (n_groups, n_genes))
    depth = rng.normal(0, 0.25, (len(state), 1))
    # A cell is sequenced to its depth whatever it expresses, so induced genes crowd out the others.
    response -= np.log(np.average(np.exp(response), axis=1, weights=np.exp(baseline)))[:, None]
    log_rates = baseline[state] + offset[group] + depth + stimulated[:, None] * response[state]

    var = _numbered("gene", marker_of=pd.Categorical(marker_of), responds_in=pd.Categorical(responds_in))
    adata = AnnData(
        sparse.csr_matrix(rng.poisson(np.exp(log_rates)), dtype=np.float32),
        obs=_numbered(
            "cell",
            group=pd.Categorical.from_codes(group, [f"g{i}" for i in range(n_groups)]),
            condition=pd.Categorical.from_codes(stimulated, ["ctrl", "stim"], ordered=True),
            state=pd.Categorical.from_codes(state, STATES),
        ),
        var=var,
        varm={"log_fold_change": pd.DataFrame(response.T, index=var.index, columns=STATES)},
    )
    return record(adata, "simulated_response", "simulated", "Simulated by sc_wasserstein.")


def _bumps(z_scores: np.ndarray) -> np.ndarray:
    density = np.exp(-(z_scores**2) / 2)
    return (density / density.sum(axis=1, keepdims=True)).astype(np.float32)


def _numbered(prefix: str, **columns: np.ndarray | pd.Categorical) -> pd.DataFrame:
    return pd.DataFrame(columns).rename(index=lambda i: f"{prefix}{i}")


def _require_at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if size < least:
            raise ValueError(f"{name} must be at least {least}, not {size}.")
