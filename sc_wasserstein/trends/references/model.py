"""One model of how groups change. Weights, slopes, shrinkage and errors are its posterior.

A gene's change in a group is

    slopes · baseline gap + response + sampling noise.

The responses of all groups, the target too, are jointly normal. In units of the variance between cells,
their covariance is  scale / (1 + specificity × distance),  where the squared distance between two
baselines is lengthened for the part of a response that is each group's own. Each gene has a scale and a
specificity from a grid, and all genes together show how common each pair is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._priors import fit_prior, posterior
from .weights import synthetic_control

if TYPE_CHECKING:
    from ..recipe import Recipe
    from .evidence import Evidence

#: At no scale, a gene does not respond. At no specificity, all groups respond in parallel.
SCALES = np.r_[0, 4.0 ** np.arange(-6, 4), 1e4]
SPECIFICITIES = np.array([0, 0.0025, 0.025, 0.25, 2.5])
#: The part of a response that is a group's own, as a multiple of the usual distance to the nearest group.
OWN_PART = 1.4
#: The prior starts from imagined genes: some that do not respond, and a few that respond in parallel.
IMAGINED = np.outer([1, 0.01, 0.01, 0.01, 0.01], np.r_[4, np.full(len(SCALES) - 1, 0.1)])
EM_STEPS = 60
#: The share of a subpopulation's prior for a gene that is the gene's posterior among all cells.
BORROWED = 0.7
#: The slopes before any evidence, and that prior's weight in pairs of references.
PRIOR_SLOPES, PRIOR_WEIGHT = np.array([0, 0.5]), 0.4
#: A gene that keeps less of its change than this is left as it is.
NEGLIGIBLE = 0.05
#: Where all the change is kept, the share that a gene keeps is raised to the power of one less this.
EASING = 0.5


@dataclass(frozen=True)
class Response:
    """The posterior of the target's change in each gene's mean."""

    change: np.ndarray
    variance: np.ndarray
    #: One mixture of the references for all genes, to take the shapes of distributions from.
    weights: np.ndarray
    #: The share of the references' change that is kept, and of the target's gap to their baseline.
    kept: np.ndarray
    baseline_slope: np.ndarray


@dataclass(frozen=True)
class ReferenceModel:
    """What all genes share, and what each shows among all cells. Kinds are specificities × scales."""

    recipe: Recipe
    slopes: np.ndarray
    prior: np.ndarray
    #: Genes by kinds.
    posterior: np.ndarray
    #: For each specificity, the scale of all responses together.
    scales: np.ndarray

    @classmethod
    def fit(cls, evidence: Evidence, recipe: Recipe) -> ReferenceModel:
        """Learn from the references alone: the kinds of genes, then the slopes, and the kinds once more."""
        model = cls._fit_kinds(evidence, recipe, np.zeros(2), evidence.changes)
        if not recipe.persistence:
            return model
        gaps = _gaps(evidence, model.weights(evidence))
        slopes = _fit_slopes(gaps, evidence.changes, model.covariance(evidence))
        return cls._fit_kinds(evidence, recipe, slopes, evidence.changes - np.tensordot(slopes, gaps, 1)[:-1])

    @classmethod
    def _fit_kinds(
        cls, evidence: Evidence, recipe: Recipe, slopes: np.ndarray, responses: np.ndarray
    ) -> ReferenceModel:
        likelihood = _condition(evidence, responses)[0]
        imagined = IMAGINED * min(len(likelihood) / 40, 1)
        prior = fit_prior(likelihood[evidence.cell_variance > 0], imagined.ravel(), EM_STEPS)
        by_gene = posterior(likelihood, prior)
        shares = evidence.cell_variance @ by_gene / (evidence.cell_variance.sum() or 1)
        return cls(recipe, slopes, prior, by_gene, shares.reshape(-1, len(SCALES)) @ SCALES)

    @property
    def specificity(self) -> float:
        """How quickly responses part as baselines do. At zero, all groups respond in parallel."""
        return float(self.recipe.weighted * self.scales @ SPECIFICITIES / (self.scales.sum() or 1))

    def covariance(self, evidence: Evidence) -> np.ndarray:
        """Of the changes in a typical gene: the references' as measured, and then the target's."""
        return np.tensordot(self.scales, _correlations(evidence), 1) + np.diag(np.r_[evidence.noise, 0])

    def weights(self, evidence: Evidence, group: int | None = None) -> np.ndarray:
        """The mixture of references whose change should be nearest to the target's, or to one reference's."""
        group = len(evidence) if group is None else group
        if self.recipe.weighted:
            return synthetic_control(self.covariance(evidence), group)
        is_other = np.arange(len(evidence)) != group
        return is_other / is_other.sum()

    def response(self, evidence: Evidence, least_kept: np.ndarray | float = 0) -> Response:
        """For cells of any kind, from the references' cells of that kind.

        A few cells cannot show a change that all cells together do, so genes keep `least_kept` of theirs.
        """
        weights = self.weights(evidence)
        gaps = _gaps(evidence, weights)
        by_gaps = np.tensordot(self.slopes, gaps, 1)
        responses = evidence.changes - by_gaps[:-1]
        change, variance, own_kept = self._posterior_moments(evidence, responses)

        measured = weights @ evidence.changes
        kept = np.maximum(own_kept, least_kept if self.recipe.shrinkage else 1)
        shared = kept @ measured**2 / (measured @ measured or 1)
        # Genes do not respond independently: where most of the change is kept, so is more of the rest.
        kept = (kept >= NEGLIGIBLE) * kept ** (1 - EASING * shared**2)
        if self.recipe.weighted and self.recipe.shrinkage:
            change = kept * change / own_kept.clip(1e-9)
        else:
            change = kept * (weights @ responses)

        # Without a response, nothing acts on the baseline gaps.
        real = evidence.beyond_noise(weights) ** 2
        by_gap, gap = (real >= NEGLIGIBLE) * real * by_gaps[-1], gaps[0, -1]
        baseline_slope = 1 + np.divide(by_gap, gap, out=np.zeros_like(gap), where=gap != 0)
        return Response(change + by_gap, variance, weights, kept, baseline_slope)

    def _posterior_moments(self, evidence: Evidence, responses: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mean and variance of the target's response, and the share that it keeps of the references'."""
        likelihood, coefficients, variances = _condition(evidence, responses)
        kinds = posterior(likelihood, (1 - BORROWED) * self.prior + BORROWED * self.posterior)
        guesses = (coefficients @ responses.astype(np.float32)).T
        mean = np.einsum("gk,gk->g", kinds, guesses)
        guesses -= mean[:, None]
        within_kinds = evidence.cell_variance * (kinds @ variances)
        between_kinds = np.einsum("gk,gk,gk->g", kinds, guesses, guesses)
        kept = (kinds @ coefficients.sum(axis=1)).clip(0, 1)
        return mean.astype(np.float64), within_kinds + between_kinds, kept.astype(np.float64)


def _correlations(evidence: Evidence) -> np.ndarray:
    """Between the groups' responses, for each specificity."""
    is_other = 1 - np.eye(len(evidence) + 1)
    to_nearest = np.median(np.where(is_other, evidence.distances, np.inf).min(axis=1))
    return 1 / (1 + SPECIFICITIES[:, None, None] * (evidence.distances + OWN_PART * to_nearest * is_other))


def _condition(evidence: Evidence, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Condition the target's response on the references', for every kind of gene.

    It gives each gene's likelihood of each kind, and for each kind the coefficients on the references and
    the variance that remains. On axes that diagonalise noise and correlation, all scales cost one product.
    """
    correlations, whitening = _correlations(evidence), 1 / np.sqrt(evidence.noise)
    spectrum, axes = np.linalg.eigh(correlations[:, :-1, :-1] * np.outer(whitening, whitening))
    rotation = axes.mT * whitening
    variances = 1 + SCALES[:, None] * spectrum.clip(0)[:, None]

    floor = 1e-12 * np.square(responses).max(axis=0) + 1e-30
    squares = np.square(rotation @ (responses / np.sqrt(evidence.cell_variance + floor)), dtype=np.float32)
    logarithms = (-0.5 / variances).astype(np.float32) @ squares
    logarithms -= np.log(variances).sum(axis=2, keepdims=True).astype(np.float32) / 2
    logarithms = logarithms.reshape(IMAGINED.size, -1)
    logarithms -= logarithms.max(axis=0)
    likelihood = np.exp(logarithms.clip(-40, out=logarithms), out=logarithms).T

    to_target = correlations[:, :-1, -1:]
    coefficients = (SCALES[:, None] * (rotation @ to_target).mT / variances) @ rotation
    remaining = SCALES * (1 - coefficients @ to_target)[:, :, 0].clip(0)
    return (
        likelihood,
        coefficients.reshape(IMAGINED.size, -1).astype(np.float32),
        remaining.ravel().astype(np.float32),
    )


def _gaps(evidence: Evidence, weights: np.ndarray) -> np.ndarray:
    """Each group's gap to the references' baseline; and that gap times the gene's relative change.

    A mean of rare detections is a rate, which a treatment multiplies. So the second counts as far as a gene
    goes undetected.
    """
    before, after = evidence.before.average(weights), evidence.after.average(weights)
    total = abs(before.mean) + abs(after.mean)
    relative = np.divide(after.mean - before.mean, total, out=np.zeros_like(total), where=total > 0)
    gaps = evidence.baselines - before.mean
    relative *= 1 + relative.clip(max=0) ** 2  # a gene that is switched off keeps no gap
    undetected = (1 - np.minimum(before.detection, after.detection)).clip(0)
    return np.array([gaps, gaps * relative * np.sqrt(undetected)])


def _fit_slopes(gaps: np.ndarray, changes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """By generalised least squares on the differences between references.

    References near each other say little about a target far from them, so the prior grows with its gap.
    """
    precision = np.linalg.inv(covariance[:-1, :-1])
    common = precision.sum(axis=0)
    contrasts = precision - np.outer(common, common) / common.sum()
    weighted = contrasts @ gaps[:, :-1]
    information = np.tensordot(weighted, gaps[:, :-1], ((1, 2), (1, 2)))
    prior = PRIOR_WEIGHT * (information.trace() + precision.trace() * gaps[0, -1] @ gaps[0, -1]) + 1e-30
    prior /= max(len(changes) - 1, 1)
    slopes = np.linalg.solve(
        information + prior * np.eye(2), np.tensordot(weighted, changes) + prior * PRIOR_SLOPES
    )
    return slopes.clip([-1, 0], [0, 1])
