"""How far a predicted change may be from the one that an experiment will measure.

The model's variance takes genes for independent. But a whole group may respond more or less strongly, or
keep more or less of its baseline. The sizes of those errors are checked by holding out each reference.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..._limits import even_sample

if TYPE_CHECKING:
    from .evidence import Evidence
    from .model import ReferenceModel, Response

#: The coverages for which the width is recorded.
LEVELS = np.r_[np.arange(99) / 100, 0.99, 0.995, 0.999, 1]
#: Before any reference is held out: the factor on each source of error, and Student's degrees of freedom.
PRIOR_FACTORS, PRIOR_FREEDOM = np.array([1, 0.04, 0.012, 0.004]), 6
#: That prior counts as this many references.
PRIOR_REFERENCES = 3
MAX_HELD_OUT, MAX_GENES = 8, 1000
N_ROUNDS = 4


@dataclass(frozen=True)
class Calibration:
    """The factors on the sources of error, and for each of `LEVELS` how many errors wide an interval is."""

    factors: np.ndarray
    widths: np.ndarray

    @classmethod
    def fit(cls, model: ReferenceModel, evidence: Evidence) -> Calibration:
        quantiles = (1 + LEVELS.clip(max=0.9999)) / 2
        widths = special.stdtrit(PRIOR_FREEDOM, quantiles) * np.sqrt(1 - 2 / PRIOR_FREEDOM)
        errors, sampling, sources = _held_out_errors(model, evidence)
        if not len(errors):
            return cls(PRIOR_FACTORS, widths)
        from scipy.optimize import nnls

        trust, factors = 1 - PRIOR_REFERENCES / (PRIOR_REFERENCES + len(evidence) - 1), PRIOR_FACTORS
        for _ in range(N_ROUNDS):  # a large square is also a noisy one
            variances = factors @ sources + sampling
            variances += 0.2 * variances.mean()
            fitted = nnls((sources / variances).T, (errors**2 - sampling) / variances)[0]
            factors = trust * fitted + (1 - trust) * PRIOR_FACTORS
        seen = np.quantile(abs(errors) / np.sqrt(factors @ sources + sampling), LEVELS)
        return cls(factors, trust * seen + (1 - trust) * widths)

    def error(self, evidence: Evidence, response: Response) -> np.ndarray:
        """Each gene's standard error, however many cells are measured."""
        return np.sqrt(self.factors @ _sources(evidence, response))


@dataclass(frozen=True)
class Uncertainty:
    """What gives the interval of any set of predicted cells. Arrays are subpopulations by genes."""

    #: The number of predicted cells in each.
    sizes: np.ndarray
    #: The predicted means, and their standard errors however many cells are measured.
    means: np.ndarray
    errors: np.ndarray
    #: The variance that one cell adds to a measured change.
    cell_variances: np.ndarray
    #: The variance that an error in the mix adds, over the variance between the subpopulations' means.
    mix_scatter: float
    #: Intervals reach `scale × width` to either side. There is a width for each of `LEVELS`.
    widths: np.ndarray
    #: How far the means lie from those that the model expects, as they do for other methods than the default.
    departures: np.ndarray

    def scale(self, sizes: np.ndarray, change: np.ndarray | float = 0) -> np.ndarray:
        """Each gene's standard error, for so many cells of each subpopulation. Those err together.

        Two or three cells may be unlike their subpopulation, and then their whole `change` is in doubt.
        """
        shares = sizes / sizes.sum()
        of_response = (shares @ self.errors) ** 2 + (shares @ self.departures) ** 2
        # Which of a subpopulation's values fall to a part of its cells is a second draw.
        of_sampling = shares * (2 - sizes / self.sizes.clip(1)).clip(1) @ self.cell_variances / sizes.sum()
        of_mix = self.mix_scatter * shares @ (self.means - shares @ self.means) ** 2
        return np.sqrt(of_response + of_sampling + of_mix + (2 * change / sizes.sum()) ** 2)

    def by_subpopulation(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, the errors with any departures in them, and the variances of cells."""
        return self.means, np.hypot(self.errors, self.departures), self.cell_variances


def _sources(evidence: Evidence, response: Response) -> np.ndarray:
    gaps = evidence.target.mean - response.weights @ evidence.before.mean
    return np.array([response.variance, response.change**2, gaps**2, cell_variances(evidence, response)])


def cell_variances(evidence: Evidence, response: Response) -> np.ndarray:
    """That of a cell at baseline, plus that of a later one."""
    return evidence.target.variance + response.weights @ evidence.after.variance


def _held_out_errors(model: ReferenceModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The error in each gene of each held-out reference, its sampling variance, and its other sources."""
    genes = np.flatnonzero(evidence.cell_variance)
    genes = genes[even_sample(len(genes), MAX_GENES)]
    unaware = replace(model, posterior=model.prior)  # the genes' posteriors have seen every reference
    nearest = np.argsort(evidence.distances[-1, :-1])[:MAX_HELD_OUT]
    columns = [np.zeros((2 + len(PRIOR_FACTORS), 0))]
    for reference in nearest if len(evidence) > 1 and len(genes) else ():
        others = evidence.holding_out(reference, genes)
        response = unaware.response(others)
        error = evidence.changes[reference, genes] - response.change
        sampling = cell_variances(others, response) * evidence.noise[reference] / 2
        columns.append(np.vstack([error, sampling, _sources(others, response)]))
    table = np.hstack(columns)
    table = table[:, table[1:].any(axis=0)]
    return table[0], table[1], table[2:]
