import numpy as np
import ot
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.special import rel_entr


@pytest.fixture(scope="session")
def draw():
    """Make n histograms, and a cost of maximum one between their m bins."""

    def draw(n, m, *, density=0.5, metric="euclidean", seed=0):
        rng = np.random.default_rng(seed)
        masses = rng.gamma(1, size=(n, m)) * (rng.random((n, m)) < density)
        masses[np.arange(n), rng.integers(m, size=n)] += 1
        cost = squareform(pdist(rng.random((m, 2)), metric))
        return masses / masses.sum(axis=1, keepdims=True), cost / cost.max()

    return draw


@pytest.fixture(scope="session")
def pot_divergence():
    """The Sinkhorn divergence from the primal objectives of POT's plans."""

    def entropic(a, b, cost, epsilon):
        a, b, cost = a[a > 0], b[b > 0], cost[np.ix_(a > 0, b > 0)]
        method = "sinkhorn" if cost.max() < 200 * epsilon else "sinkhorn_stabilized"
        with np.errstate(all="ignore"):
            plan = ot.sinkhorn(a, b, cost, epsilon, method, numItermax=5000, stopThr=1e-9, warn=False)
        return (plan * cost).sum() + epsilon * rel_entr(plan, np.outer(a, b)).sum()

    def divergence(a, b, cost, epsilon):
        cross, first, second = (entropic(*pair, cost, epsilon) for pair in ((a, b), (a, a), (b, b)))
        return cross - (first + second) / 2

    return divergence
