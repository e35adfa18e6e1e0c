"""The settings of a fit, with their defaults and their checks."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ..transport import Method
from .iteration.half_sweep import Scale
from .iteration.regularizers import Regularizer
from .profiles.scaling import Transform

if TYPE_CHECKING:
    from collections.abc import Sequence

#: ε as a multiple of the mean cost, where the bound ranks pairs as the divergence does; and the paper's.
DEFAULT_EPSILON: dict[Scale, float] = {"mean": 1.5, "max": 0.1}


@dataclass(frozen=True)
class Settings:
    """The fields are explained in `tl.singular_vectors`."""

    method: Method = "bound"
    transform: Transform = "auto"
    regularizer: Regularizer = "spectral"
    tau: float | Sequence[float] | None = None
    epsilon: float | None = None
    scale: Scale = "mean"
    start: Any = None
    max_iter: int = 50
    tol: float | None = None
    n_restarts: int = 0
    n_neighbors: int = 15
    dense: bool | None = None
    seed: int = 0
    batch_key: tuple[str, ...] = ()
    batch_tolerance: float = 1.0

    def __post_init__(self) -> None:
        choices = {
            "method": get_args(Method),
            "transform": ("auto", "log1p", None),
            "regularizer": get_args(Regularizer),
            "scale": get_args(Scale),
        }
        for name, options in choices.items():
            if getattr(self, name) not in options:
                raise ValueError(f"{name} must be one of {options}, not {getattr(self, name)!r}.")
        if self.method != "exact" and not 0 < self.entropy < np.inf:
            raise ValueError(
                f"epsilon must be positive and finite, not {self.epsilon}. For none, pass method='exact'."
            )
        if np.shape(np.asarray(self.tau)) not in ((), (2,)):
            raise ValueError(f"tau must be one number, or one for cells and one for genes; not {self.tau}.")
        check_n_neighbors(self.n_neighbors)
        if not 0 < self.batch_tolerance < np.inf:
            raise ValueError(f"batch_tolerance must be positive and finite, not {self.batch_tolerance}.")
        if self.batch_key and self.transform != "auto":
            raise ValueError(
                "Batches are matched on the denoised profiles, so batch_key needs transform='auto', "
                f"not {self.transform!r}."
            )

    @property
    def entropy(self) -> float:
        """The ε that is used."""
        if self.method == "exact":
            return 0.0
        return DEFAULT_EPSILON[self.scale] if self.epsilon is None else self.epsilon

    @property
    def way_to_all_pairs(self) -> str:
        """What sets their memory: denoised histograms are solved once, and others in every sweep."""
        return self.method if self.transform == "auto" else "iterated"


def check_n_neighbors(n_neighbors: int) -> None:
    if not isinstance(n_neighbors, Integral) or n_neighbors < 2:
        raise ValueError(
            f"n_neighbors counts the cell itself, so it is an integer of at least 2, not {n_neighbors}."
        )
