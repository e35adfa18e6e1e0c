"""Time the solvers beside wsingular and POT, and check the equations against POT.

    python benchmarks/solvers.py [pbmc] [kang] [zhao] [defaults] [exact] [options]

pbmc      Sinkhorn at the paper's settings on PBMC 3k, beside wsingular and a batched NumPy loop
kang      The same on a fifth of kang2018_large
zhao      The same on a quarter of Zhao, whose histograms are dense
defaults  Sinkhorn at the default settings on 800 cells of PBMC 3k
exact     Five exact sweeps on 300 cells of PBMC 3k, beside a loop over ot.emd2

Our time is that of a whole warm call of `sw.tl.singular_vectors`. The rivals would take hours or days, so
each is timed on a block of pairs under the learned costs, in the same run, and extrapolated to all pairs.
The data are read from the folder in SC_WASSERSTEIN_DATA.

`pbmc`, `kang` and `zhao` need wsingular, unless they run `--alone`. Give it an environment of its own, and
run the others without it, as POT imports torch wherever it finds it:

    pip install . torch opt-einsum seaborn networkx && pip install --no-deps wsingular
"""

import argparse
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import partial
from unittest import mock

import numpy as np
import ot
import scanpy as sc
from common import read, timed
from scipy.special import rel_entr
from threadpoolctl import threadpool_limits

import sc_wasserstein as sw

EPSILON, SWEEPS = 0.1, 15
PAPER = {"regularizer": "l1", "scale": "max", "transform": None, "mask_var": None}
PAPER_SINKHORN = PAPER | {"method": "sinkhorn", "epsilon": EPSILON, "tau": 1e-3, "max_iter": SWEEPS}
PAPER_EXACT = PAPER | {"method": "exact", "tau": 0.1, "max_iter": 5, "tol": 0}
#: wsingular solves one histogram against about a hundred at a time, and adds this to every bin.
BATCH, PSEUDOCOUNT = 100, 1e-6


def log_normalised(adata, n_genes=None):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    if n_genes:
        sc.pp.highly_variable_genes(adata, n_top_genes=n_genes, subset=True)
    sc.pp.filter_genes(adata, min_cells=1)
    sc.pp.filter_cells(adata, min_genes=1)
    return adata


def warm_call(adata, settings):
    """The seconds and the sweeps of one call, after smaller ones have compiled the solvers."""
    few = adata[: 60 if settings["method"] == "exact" else 200].copy()
    sc.pp.filter_genes(few, min_cells=3)
    with warnings.catch_warnings(action="ignore"):
        sw.tl.singular_vectors(few, **settings | {"max_iter": 2})
    if settings["method"] == "sinkhorn":
        for epsilon in (1e-3, 0.1):  # Newton's method, and scaling under the full kernel
            histograms = np.eye(2) * 0.6 + 0.2
            sw.transport.paired(
                histograms, 1 - np.eye(2), [[0, 1]], method="sinkhorn", epsilon=epsilon, tol=0.01
            )
    seconds = timed(sw.tl.singular_vectors, adata, **settings)
    return seconds, len(adata.uns["wsv"]["history"]["residual"])


def learned_sides(adata):
    """For the cells and then the genes: the histograms, their ground cost and the learned cost."""
    matrix = adata.to_df().to_numpy(np.float64)
    cells = np.asarray(adata.obsp["wsv"], dtype=np.float64)
    genes = np.asarray(adata.varp["wsv"], dtype=np.float64)
    sides = [(matrix, genes, cells), (matrix.T, cells, genes)]
    return [(np.ascontiguousarray(rows / rows.sum(axis=1, keepdims=True)), *costs) for rows, *costs in sides]


def sample_pairs(n, count):
    first, second = np.random.default_rng(0).integers([n, n - 1], size=(count, 2)).T
    return first, second + (second >= first)


def on_supports(a, b, cost):
    return a[a > 0], b[b > 0], cost[np.ix_(a > 0, b > 0)]


def pot_exact(a, b, cost):
    return ot.emd2(*on_supports(a, b, cost))


def pot_divergence(a, b, cost):
    def entropic(a, b, block):
        plan = ot.sinkhorn(a, b, block, EPSILON, numItermax=5000, stopThr=1e-7, warn=False)
        return (plan * block).sum() + EPSILON * rel_entr(plan, np.outer(a, b)).sum()

    cross, first, second = (entropic(*on_supports(*pair, cost)) for pair in ((a, b), (a, a), (b, b)))
    return cross - (first + second) / 2


def report_residuals(sides, solve, tau, count):
    """The largest relative gap between a learned cost and its image under POT, up to a common factor."""
    for name, (histograms, ground, learned) in zip(("cells", "genes"), sides, strict=True):
        first, second = sample_pairs(len(histograms), count)
        pairs = zip(histograms[first], histograms[second], strict=True)
        image = np.array([solve(a, b, ground) + tau * np.abs(a - b).sum() for a, b in pairs])
        costs = learned[first, second]
        gaps = np.abs(costs * np.median(image / costs) - image) / (image + 0.01 * image.mean())
        print(f"  residual against POT, {count} pairs of {name}: {gaps.max():.2g}")


def report_accuracy(sides):
    """How often, and how far, all pairs at once miss `tol`, against chosen pairs in double precision."""
    for name, (histograms, ground, _) in zip(("cells", "genes"), sides, strict=True):
        first, second = sample_pairs(len(histograms), 20_000)
        options = {"method": "sinkhorn", "epsilon": EPSILON}
        expected = sw.transport.paired(histograms, ground, np.c_[first, second], tol=1e-5, **options)
        for tol in (3e-2, 3e-3):
            found = sw.transport.pairwise(histograms, ground, tol=tol, **options)[first, second]
            errors = np.abs(found - expected) / (expected + 0.01 * expected.mean()) / tol
            print(
                f"  {name}, tol={tol}: {np.mean(errors > 1):.2%} of pairs miss it, "
                f"{np.mean(errors > 3):.2%} threefold, and the worst {errors.max():.1f}-fold"
            )


def report_baseline(name, time_per_pair, sides, seconds, sweeps, its_sweeps):
    per_pair = [time_per_pair(histograms, ground) for histograms, ground, _ in sides]
    sweep = np.dot(per_pair, [len(learned) * (len(learned) - 1) / 2 for *_, learned in sides])
    print(
        f"  {name}: {1e3 * per_pair[0]:.3g} and {1e3 * per_pair[1]:.3g} ms a pair; {its_sweeps} sweeps are "
        f"{its_sweeps * sweep / seconds:,.1f}× ours, and {sweep / (seconds / sweeps):,.1f}× per sweep"
    )


def wsingular_per_pair(histograms, cost, opt_einsum):
    """Time its own `sinkhorn_map` on the rows that it solves in a batch of the usual size.

    Shorter batches are slower for each pair, so a small block of all pairs would flatter us. It does not
    install opt-einsum, with which torch finds a far quicker order for the products in POT's Sinkhorn.
    """
    import torch
    from wsingular import distance

    smooth = histograms[np.random.default_rng(0).permutation(len(histograms))[:BATCH]] + PSEUDOCOUNT
    tensors = [torch.tensor(array).float() for array in (smooth / smooth.sum(axis=1, keepdims=True), cost)]

    def solve(rows):
        remaining = iter([rows])

        def chosen_rows(stop):  # its first `range` is the loop over rows
            return next(remaining, None) or range(stop)

        # It ends by asserting that no divergence is negative, which the rows left out would break.
        with mock.patch.object(distance, "range", chosen_rows, create=True), suppress(AssertionError):
            distance.sinkhorn_map(*tensors, EPSILON, torch.float32, "cpu")

    with torch.backends.opt_einsum.flags(enabled=opt_einsum):
        solve(range(2))  # to warm up
        rows = range(BATCH - (8 if opt_einsum else 2), BATCH)
        return timed(solve, rows) / sum(row + 1 for row in rows)


def numpy_per_pair(histograms, cost):
    """Sinkhorn on a batch of pairs by dense single-precision products, to a marginal error of 1e-3."""
    a, b = (histograms[index].astype(np.float32) for index in sample_pairs(len(histograms), 2 * BATCH))
    kernel = np.exp(-cost / EPSILON).astype(np.float32)

    def solve(a, b):
        u = a
        while len(a):
            product = (b / (u @ kernel)) @ kernel
            unsolved = np.abs(u * product - a).sum(axis=1) > 1e-3
            u, a, b = (a / product)[unsolved], a[unsolved], b[unsolved]

    return timed(solve, a, b) / len(a)


def emd2_per_pair(histograms, cost):
    supports = [np.flatnonzero(row) for row in histograms]
    masses = [row[row > 0] for row in histograms]
    pairs = np.transpose(sample_pairs(len(histograms), 3000))

    def loop():
        for i, j in pairs:
            ot.emd2(masses[i], masses[j], cost[np.ix_(supports[i], supports[j])])

    with threadpool_limits(1):
        return timed(loop) / len(pairs)


def beside_wsingular(sides, seconds, sweeps):
    report_residuals(sides, pot_divergence, PAPER_SINKHORN["tau"], 60)
    for name, opt_einsum in (("wsingular with opt-einsum", True), ("wsingular as installed", False)):
        per_pair = partial(wsingular_per_pair, opt_einsum=opt_einsum)
        report_baseline(name, per_pair, sides, seconds, sweeps, SWEEPS)
    report_baseline("batched NumPy", numpy_per_pair, sides, seconds, sweeps, SWEEPS)


def beside_pot(sides, seconds, sweeps):
    report_residuals(sides, pot_exact, PAPER_EXACT["tau"], 300)
    report_baseline("one-thread ot.emd2", emd2_per_pair, sides, seconds, sweeps, sweeps)


def pbmc():
    return log_normalised(read("pbmc3k"), 1000), PAPER_SINKHORN, beside_wsingular


def kang():
    return log_normalised(read("kang2018_large")[::5].copy(), 1000), PAPER_SINKHORN, beside_wsingular


def zhao():
    return log_normalised(read("zhao2021")[::4].copy()), PAPER_SINKHORN, beside_wsingular


def defaults():
    return read("pbmc3k")[:800].copy(), {"method": "sinkhorn"}, None


def exact():
    adata = log_normalised(read("pbmc3k"), 1000)[:300].copy()
    sc.pp.filter_genes(adata, min_cells=15)
    return adata, PAPER_EXACT, beside_pot


def report(case, arguments):
    adata, settings, beside_rivals = case()
    seconds, sweeps = warm_call(adata, settings | {"n_jobs": arguments.n_jobs})
    density = adata.X.nnz / np.prod(adata.shape)
    print(f"{case.__name__}: {adata.n_obs} cells × {adata.n_vars} genes, {density:.1%} non-zero")
    print(f"  sc_wasserstein: {seconds:.2f} s for {sweeps} sweeps", flush=True)
    if beside_rivals and not arguments.alone:
        beside_rivals(learned_sides(adata), seconds, sweeps)
    if arguments.accuracy and settings is PAPER_SINKHORN:
        report_accuracy(learned_sides(adata))


def without_avx512():
    """The environment in which Numba, NumPy, OpenBLAS and torch use no more than AVX2."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in found if name.startswith(("AVX512", "X86_V4"))),
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
    }


if __name__ == "__main__":
    cases = {case.__name__: case for case in (pbmc, kang, zhao, defaults, exact)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("cases", nargs="*", default=list(cases), help=f"any of {', '.join(cases)}")
    parser.add_argument(
        "--avx2", action="store_true", help="run us and the rivals as on a processor without AVX-512"
    )
    parser.add_argument("--alone", action="store_true", help="leave out the rivals and the residuals")
    parser.add_argument("--accuracy", action="store_true", help="count the pairs that miss the solver's tol")
    parser.add_argument("--n-jobs", type=int)
    arguments = parser.parse_args()
    if arguments.avx2:  # the libraries read their settings as they are imported
        command = [sys.executable, *(word for word in sys.argv if word != "--avx2")]
        sys.exit(subprocess.call(command, env=os.environ | without_avx512()))
    print(f"Compiled for {os.environ.get('NUMBA_CPU_NAME', 'this processor')}")
    for name in arguments.cases:
        report(cases[name], arguments)
