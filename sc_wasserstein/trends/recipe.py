"""The parts of a prediction, and the named methods made of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import get_args

from .._seeds import seed_from
from .geometry.geodesics import N_STEPS
from .geometry.step import Motion

MAX_CELLS = 1000
MAX_REFERENCES = 30


@dataclass(frozen=True)
class Recipe:
    """Which parts a prediction uses. With all of them, it is the default method.

    Parameters
    ----------
    geometry
        What moves the cells without `quantiles`: exact `"plans"`, the `"gaussian"` closed form, or the mean
        `"shift"`.
    projection
        Whether fields carried along plans are projected on gradient fields.
    weighted
        Whether references count by their size and their likeness to the target, or else equally.
    quantiles
        Whether each gene's values come from parallel transport in one dimension, to be given to the cells
        in the order of the step. The next five parts need it. Without it, genes follow the cells' matches.
    persistence
        Whether the part of the target's baseline that does not last in references is discounted.
    correlations
        Whether a small target borrows correlations between its responsive genes from the references.
    subpopulations
        Whether each part of the target responds as the reference cells like it did.
    proportions
        Whether those parts grow and shrink as far as the references agree that they do.
    shrinkage
        Whether each gene's change, and the step's, is shrunk towards zero by its evidence.
    n_steps
        Steps of each parallel transport.
    max_cells
        The most cells of a population that enter an exact plan.
    max_references
        The most references that get weight: those whose baselines are nearest to the target's.
    seed
        Seed for samples and ties.
    """

    geometry: Motion = "plans"
    projection: bool = True
    weighted: bool = True
    quantiles: bool = True
    persistence: bool = True
    correlations: bool = True
    subpopulations: bool = True
    proportions: bool = True
    shrinkage: bool = True
    n_steps: int = N_STEPS
    max_cells: int = MAX_CELLS
    max_references: int = MAX_REFERENCES
    seed: int = 0

    def __post_init__(self) -> None:
        if self.geometry not in get_args(Motion):
            raise ValueError(f"geometry must be 'plans', 'gaussian' or 'shift', not {self.geometry!r}.")
        for name, least in (("n_steps", 1), ("max_cells", 10), ("max_references", 1), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")

    @property
    def is_stepwise(self) -> bool:
        """Whether each state is predicted from the one before, as in the paper, and not from the baseline."""
        return not self.quantiles

    def unbiased(self) -> Recipe:
        """Without the parts that help a forecast but would bias a difference in differences."""
        return replace(self, persistence=False, correlations=False, shrinkage=False)


#: The recipe behind each `method` of `sw.tl.parallel_trends`.
METHODS = {
    "default": Recipe(),
    "fixed_mix": Recipe(proportions=False),
    "paper": Recipe(weighted=False, quantiles=False),
    "gaussian": Recipe("gaussian", quantiles=False),
    "mean_shift": Recipe("shift", weighted=False, quantiles=False),
}


def recipe_for(
    method: str, n_steps: int, max_cells: int, random_state: int | None, *, is_screen: bool = False
) -> Recipe:
    """The named method with these settings. A screen keeps the mix of cells."""
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Available: {', '.join(map(repr, METHODS))}.")
    recipe = replace(METHODS[method], proportions=False) if is_screen else METHODS[method]
    return replace(recipe, n_steps=n_steps, max_cells=max_cells, seed=seed_from(random_state))
