"""A prediction gene by gene."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._read.annotation import gene_names
from .._store.stored_prediction import StoredPrediction
from ..trends.validation import r2_change
from ._colours import GREY, ROLES
from ._labels import label_points, name_columns
from ._style import axes, finish, legend, literal, title

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

    from ..trends import Population

N_GENES = 6


def gene_distributions(
    predicted: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    observed: AnnData,
    group: Any = None,
    state: Any = None,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Compare genes at baseline, as predicted and as observed, with violins and their means.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`.
    genes
        By default, the six with the largest predicted change.
    observed
        The object with the target's baseline, and its real later cells if there are any.
    group, state
        The target, by default the first; and the predicted state or perturbation, by default the last.
    gene_symbols
        The column of `.var` that names the genes.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    state = stored.state(state)
    roles = {"baseline": stored.baseline(observed, state), "predicted": stored.cells(state)}
    columns = (
        _by_change(roles["baseline"], roles["predicted"])[:N_GENES]
        if genes is None
        else stored.genes(genes, gene_symbols)
    )
    if (truth := stored.observed(observed, state)) is not None:
        roles["observed"] = truth
    ax, width = axes(ax, height=2.3), 0.84 / len(roles)
    for index, (role, cells) in enumerate(roles.items()):
        values = cells.values[:, columns].toarray()
        positions = np.arange(len(columns)) + (index + 0.5) * width - 0.42
        bodies: Any = ax.violinplot(values, positions, widths=0.95 * width, showextrema=False)["bodies"]
        for body in bodies:
            body.set(color=ROLES[role], alpha=0.45, linewidth=0)
        ax.scatter(positions, values.mean(axis=0), s=7, color=ROLES[role], label=role, zorder=3)
    name_columns(ax, gene_names(predicted, gene_symbols)[columns], share_of_width=1)
    ax.set_ylabel(stored.label)
    legend(ax)
    title(ax, stored.title(state))
    return finish(ax, show)


def predicted_change(
    predicted: AnnData,
    *,
    observed: AnnData,
    group: Any = None,
    state: Any = None,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each gene's predicted change in mean against the observed one, and name the worst misses.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`.
    observed
        The object with the target's baseline and its real later cells. If `predicted` is cut to a cell type,
        cut this alike.
    group, state
        The target, by default the first; and the predicted state or perturbation, by default the last.
    gene_symbols
        The column of `.var` that names the genes.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    state = stored.state(state)
    baseline = stored.baseline(observed, state).mean()
    truth = stored.required(observed, state).mean() - baseline
    guess = stored.cells(state).mean() - baseline
    ax = axes(ax, height=3.2)
    ax.axline((0, 0), slope=1, color=ROLES["baseline"], linewidth=1, zorder=0)
    ax.scatter(truth, guess, s=5, color=ROLES["predicted"], alpha=0.6, linewidths=0, rasterized=True)
    ax.set(xlabel="observed change in mean", ylabel="predicted change in mean")
    ax.locator_params(nbins=6)
    title(ax, f"{stored.title(state)}, R² = {r2_change(guess, truth):.2f}")
    ax.margins(0.08)
    ax.set_aspect("equal", adjustable="datalim")
    worst = np.argsort(-abs(truth - guess))[:N_GENES]
    label_points(ax, np.column_stack([truth, guess]), worst, gene_names(predicted, gene_symbols)[worst])
    return finish(ax, show)


def time_course(
    predicted: AnnData,
    gene: str | None = None,
    *,
    observed: AnnData,
    group: Any = None,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Follow one gene through the states, predicted and observed: its mean and the middle half of the cells.

    Parameters
    ----------
    predicted
        A result of `sw.tl.parallel_trends`, with all of its states or some.
    gene
        By default, the one with the largest predicted change at the end.
    observed
        The object with the target's baseline, and its real later cells if there are any.
    group
        The target; by default the first.
    gene_symbols
        The column of `.var` that names the genes.
    ax, show
        As in scanpy.

    Returns
    -------
    Axes | None
        The axes, unless they are shown.
    """
    stored = StoredPrediction.read(predicted, group)
    if stored.is_screen:
        raise ValueError("The perturbations of a screen are no time course. Try sw.pl.response_map.")
    last, present = stored.state(None), stored.states
    baseline = stored.baseline(observed, last)
    real = {state: stored.observed(observed, state) for state in stored.order[1:]}
    later = [state for state, cells in real.items() if state in present or cells is not None]
    courses: dict[str, list[Population | None]] = {
        "predicted": [baseline, *(stored.cells(state) if state in present else None for state in later)],
        "observed": [baseline, *(real[state] for state in later)],
    }
    if gene is None:
        column = _by_change(baseline, stored.cells(last))[0]
    else:
        (column,) = stored.genes(gene, gene_symbols)

    states = [stored.order[0], *later]
    ax, times = axes(ax, height=2.4), _as_times(states)
    for role, course in courses.items():
        seen = [index for index, cells in enumerate(course) if cells is not None]
        values = [cells.values[:, [column]].toarray() for cells in course if cells is not None]
        low, high = np.transpose([np.quantile(at_time, [0.25, 0.75]) for at_time in values])
        means = [at_time.mean() for at_time in values]
        ax.fill_between(times[seen], low, high, color=ROLES[role], alpha=0.2, linewidth=0)
        ax.plot(times[seen], means, "o-", markersize=3, color=ROLES[role], label=role)
    ax.fill_between([], [], color=GREY, alpha=0.3, linewidth=0, label="middle half of cells")
    if not np.issubdtype(times.dtype, np.floating):
        name_columns(ax, states, share_of_width=1)
    ax.set(xlabel=literal(stored.condition_key), ylabel=stored.label)
    legend(ax)
    title(ax, f"{gene_names(predicted, gene_symbols)[column]} in {stored.group}")
    return finish(ax, show)


def _as_times(states: list[str]) -> np.ndarray:
    """The states as floats if they are numbers that can be told apart on a line, or else their positions."""
    numbers = pd.to_numeric(states, errors="coerce").astype(float)
    is_legible = np.isfinite(numbers).all() and np.diff(np.sort(numbers)).min() >= np.ptp(numbers) / 25
    return numbers if is_legible else np.arange(len(states))


def _by_change(before: Population, after: Population) -> np.ndarray:
    """The genes, from the largest change in mean to the smallest."""
    return np.argsort(-abs(after.mean() - before.mean()))
