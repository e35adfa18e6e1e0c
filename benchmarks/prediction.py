"""The accuracy of parallel trends.

Parts to name: wide few groups types mixtures planted screen intervals ablation.
"""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from common import kang_donors, logged, read, run, variable

import sc_wasserstein as sw
from sc_wasserstein.trends import METHODS, Population, Recipe, predict, score

#: For each task: the data, the column of groups, and the two states.
STUDIES = {
    "Kang by cell type": ("kang2018", "cell_type", "ctrl", "stim"),
    "Kang by donor": ("kang2018", "donor", "ctrl", "stim"),
    "Kang (large) by cell type": ("kang2018_large", "cell_type", "ctrl", "stim"),
    "Zhao by patient": ("zhao2021", "patient", "ctrl", "panobinostat"),
    "Bodenmiller by donor": ("bodenmiller2012", "donor", "ctrl", "stim"),
}
MORE_STUDIES = {
    "Kang (large) by donor": ("kang_donors", "donor", "ctrl", "stim"),
    "Zreika, first day": ("zreika2022", "batch", "0H", "24H"),
    "Zreika, differentiating": ("zreika2022", "batch", "24H", "48HDIFF"),
    "Zreika, reverting": ("zreika2022", "batch", "24H", "48HREV"),
    **{f"HDStIM, stimulus {name}": ("hdstim_chi11", "cell_type", "U", name) for name in "AGLT"},
    "Hammill, top dose": ("hammill_activation", "group", "OVA_0", "OVA_0.5"),
    "McFaline, MAPK1": ("mcfaline2024", "cell_type", "control", "MAPK1"),
    "Ashhurst, West Nile virus": ("spectre_wnv", "cell_type", "Mock", "WNV"),
    "Liu, COVID-19": ("liu2021", "cell_type", "HC", "Severe"),
    "Baron, mouse to human": ("baron2016_species", "cell_type", "mouse", "human"),
    "10x, 3' to 5'": ("pbmc_chemistries", "cell_type", "3pv2", "5p"),
}
#: The column of states, where it is not "condition".
STATES = {
    "spectre_wnv": "status",
    "liu2021": "status",
    "baron2016_species": "batch",
    "pbmc_chemistries": "batch",
}
TRANSFORMED = ("zreika2022", "hdstim_chi11", "hammill_activation", "mcfaline2024", "spectre_wnv")
FEWEST_CELLS, MOST_CELLS = 20, 500


@cache
def prepared(name):
    """Cytometry after arcsinh, and counts log-normalised on at most 2,000 variable genes."""
    adata = kang_donors() if name == "kang_donors" else read(name)
    if name in STATES:
        adata.obs["condition"] = adata.obs[STATES[name]]
    if name in TRANSFORMED:
        return adata
    if name == "bodenmiller2012":
        return AnnData(np.arcsinh(adata.X / 5), obs=adata.obs)
    adata = logged(adata[adata.obs["batch"] == "B3"] if name == "liu2021" else adata)
    return adata[:, variable(adata)].copy()


def courses_of(adata, key, *states):
    """Both states of each group that has enough cells."""
    rng, cells = np.random.default_rng(0), adata.obs.groupby([key, "condition"], observed=True).indices
    rows = [[cells.get((group, state), []) for state in states] for group in adata.obs[key].unique()]
    return [
        [Population(adata.X[np.sort(rng.permutation(state)[:MOST_CELLS])]) for state in course]
        for course in rows
        if min(map(len, course)) >= FEWEST_CELLS
    ]


@cache
def studies(wide=False):
    chosen = STUDIES | MORE_STUDIES if wide else STUDIES
    return {task: courses_of(prepared(name), *design) for task, (name, *design) in chosen.items()}


def folds(courses):
    """Each group's two states, and the other groups."""
    return [(*own, [other for other in courses if other is not own]) for own in courses]


def ours(recipe):
    return lambda target, references: predict(target, references, recipe).states[0]


def shifted(cells, change, signed=False):
    values = cells.values.toarray() + change
    return Population(values if signed else values.clip(0))


def nearness(target, references):
    """Weights that fall with the squared distance between baseline means."""
    squares = np.array([np.sum((before.mean() - target.mean()) ** 2) for before, _ in references])
    weights = np.exp(-squares / squares.min())
    return weights / weights.sum()


def mean_shift(target, references, weights=None):
    changes = [after.mean() - before.mean() for before, after in references]
    return shifted(target, np.average(changes, axis=0, weights=weights), target.is_signed)


def borrowed(target, references, move):
    """The treated cells of the nearest references, as they are or moved by the gap between the baselines."""
    rng, blocks = np.random.default_rng(0), []
    for size, (before, after) in zip(
        rng.multinomial(400, nearness(target, references)), references, strict=True
    ):
        cells = after[rng.integers(len(after), size=size)]
        blocks.append(
            shifted(cells, move * (target.mean() - before.mean()), target.is_signed).values.toarray()
        )
    return Population(np.vstack(blocks))


RIVALS = {
    "shift from near references": lambda target, others: mean_shift(target, others, nearness(target, others)),
    "their treated cells": lambda target, others: borrowed(target, others, move=False),
    "their treated cells, moved": lambda target, others: borrowed(target, others, move=True),
    "mean shift": mean_shift,
    "no change": lambda target, _: target,
}


def held_out(predictors, tasks, errors=("energy_distance",)):
    """Predictors by tasks: the mean error over the held-out groups."""
    rows = [
        {"task": task, "method": name, **score(predictor(before, others), before, after)}
        for task, courses in tasks.items()
        for before, after, others in folds(courses)
        for name, predictor in predictors.items()
    ]
    return pd.DataFrame(rows).pivot_table(list(errors), "method", "task", sort=False)


def shares_of_no_change(predictors, errors=("energy_distance",)):
    """Predictors by errors and tasks, on all the tasks."""
    table = held_out(predictors | {"no change": RIVALS["no change"]}, studies(wide=True), errors)
    return table.drop("no change") / table.loc["no change"]


def wide():
    """The energy distance over that of no change, in 19 tasks."""
    table = shares_of_no_change({"default": ours(Recipe())} | RIVALS)["energy_distance"]
    return table.assign(mean=table.mean(axis=1)).T


def few():
    """The same with one or two references, drawn at random."""

    def with_only(n, predictor):
        def limited(target, references):
            drawn = np.random.default_rng(target.values.nnz).permutation(len(references))[:n]
            return predictor(target, [references[index] for index in drawn])

        return limited

    methods = {"default": ours(Recipe()), "mean shift": mean_shift}
    predictors = {f"{name}, {n}": with_only(n, method) for n in (1, 2) for name, method in methods.items()}
    table = shares_of_no_change(predictors)["energy_distance"]
    return table.assign(mean=table.mean(axis=1)).T


def types():
    """Each cell type of each of Kang's donors, on its 100 leading genes. The rival is told the types."""
    adata, rows = prepared("kang_donors"), []
    design = {"group_key": "donor", "condition_key": "condition", "order": ["ctrl", "stim"]}
    cells = adata.to_df().groupby(
        [adata.obs[key] for key in ("condition", "cell_type", "donor")], observed=True
    )
    means = cells.mean()[cells.size() >= FEWEST_CELLS]
    changes = (means.loc["stim"] - means.loc["ctrl"]).dropna()
    predicted = sw.tl.parallel_trends(adata, target=list(adata.obs["donor"].unique()), **design)
    tables = sw.get.response(predicted, groupby="cell_type").set_index("gene").groupby(["cell_type", "group"])
    for (kind, donor), truth in changes.iterrows():
        table = tables.get_group((kind, donor))
        table = table.loc[table["change"].abs().nlargest(100).index].assign(truth=truth)
        rival = changes.loc[kind].drop(donor).mean()[table.index]
        rows.append(
            {
                "cell type": kind,
                "covered": table["truth"].between(table["low"], table["high"]).mean(),
                "ours": np.mean((table["change"] - table["truth"]) ** 2),
                "rival": np.mean((rival - table["truth"]) ** 2),
            }
        )
    table = pd.DataFrame(rows).groupby("cell type").mean().eval("ratio = ours / rival")[["covered", "ratio"]]
    return pd.concat([table, table.mean().to_frame("mean").T])


def groups():
    """Each cell type, donor or patient held out in turn."""
    methods = {name: ours(METHODS[name]) for name in ("default", "gaussian", "paper")}
    return held_out(methods | RIVALS, studies(), ("energy_distance", "covariance_error")).T


def uneven_samples(adata, common, rng):
    """A target that is poor in the `common` types and a reference that is rich in them, with their types.

    Each of the target's genes also gets a factor of its own, as in another donor.
    """
    types, is_later = adata.obs["cell_type"].to_numpy(str), (adata.obs["condition"] == "stim").to_numpy()
    lot, is_common = rng.random(adata.n_obs), np.isin(types, common)
    is_target, is_reference = lot < np.where(is_common, 0.1, 0.5), lot > np.where(is_common, 0.1, 0.8)
    values = adata.X.toarray()
    values[is_target] = np.log1p(np.expm1(values[is_target]) * rng.lognormal(0, 0.3, adata.n_vars))
    parts = [
        rng.permutation(np.flatnonzero(sample & state))[:1000]
        for sample in (is_target, is_reference)
        for state in (~is_later, is_later)
    ]
    return [Population(values[rows]) for rows in parts], [types[rows] for rows in parts]


def mixture_errors(predictor, populations, types):
    """The energy distance in the whole sample, and its mean within the cell types."""
    target, truth, *reference = populations
    predicted = predictor(target, [reference])
    scored = [
        name
        for name in np.unique(types[0])
        if min((part == name).sum() for part in types[:2]) >= FEWEST_CELLS
    ]
    within = [
        score(predicted[types[0] == name], target[types[0] == name], truth[types[1] == name])[
            "energy_distance"
        ]
        for name in scored
    ]
    return {"whole": score(predicted, target, truth)["energy_distance"], "within": np.mean(within)}


def shift_by_type(types):
    """A rival that is told every cell's type."""

    def predictor(target, references):
        ((before, after),), changes = references, np.zeros(target.values.shape)
        for name in set(types[2]) & set(types[3]):
            changes[types[0] == name] = after[types[3] == name].mean() - before[types[2] == name].mean()
        return shifted(target, changes)

    return predictor


def compare_on_mixtures(samples):
    rows = {}
    for task, (populations, types) in samples.items():
        rivals = {"mean shift by type": shift_by_type(types), "mean shift": mean_shift}
        methods = {name: ours(METHODS[name]) for name in ("default", "paper")}
        for name, predictor in (methods | rivals | {"no change": RIVALS["no change"]}).items():
            rows[task, name] = mixture_errors(predictor, populations, types)
    return pd.DataFrame(rows).T


@cache
def blood_mixtures():
    adata, myeloid = prepared("kang2018_large"), ["CD14+ Monocytes", "CD16+ Monocytes", "DC"]
    lymphoid = [name for name in adata.obs["cell_type"].unique() if name not in myeloid]
    return {
        f"{name}-rich reference": uneven_samples(adata, common, np.random.default_rng(0))
        for name, common in {"myeloid": myeloid, "lymphoid": lymphoid}.items()
    }


def mixtures():
    """A new sample of Kang whose mix of cell types differs from its one reference's."""
    return compare_on_mixtures(blood_mixtures())


def with_planted_response(name, rng):
    """Half the cells get a response: 5% of the genes change in all types, and 5% more in each type."""
    adata = read(name)
    adata = adata[:, np.sort(np.argsort(-np.ravel(adata.X.sum(axis=0)))[:2000])].copy()
    counts, is_later = adata.X.toarray().astype(int), rng.random(adata.n_obs) < 0.5

    def log_folds():
        return rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < 0.05)

    shared = log_folds()
    for rows in adata.obs.groupby("cell_type", observed=True).indices.values():
        fold, rates = np.exp(shared + log_folds()), counts[rows].sum(axis=0) / counts[rows].sum()
        treated = rows[is_later[rows]]
        added = rng.poisson(np.outer(counts[treated].sum(axis=1), rates * (fold - 1).clip(0)))
        counts[treated] = rng.binomial(counts[treated], fold.clip(max=1)) + added
    adata.X = type(adata.X)(counts.astype(np.float32))
    adata.obs["condition"] = np.where(is_later, "stim", "ctrl")
    return logged(adata)


def planted():
    """Uneven samples of other tissues, with responses that were planted type by type."""
    rng, samples = np.random.default_rng(0), {}
    for name in ("baron2016_human", "zeisel2015", "bastidas2019"):
        adata = with_planted_response(name, rng)
        samples[name] = uneven_samples(adata, list(adata.obs["cell_type"].value_counts().index[[0, 2]]), rng)
    return compare_on_mixtures(samples)


def screen():
    """Each replicate of Papalexi predicted from the other two: 1,000 times the squared error in means."""
    adata, errors = prepared("papalexi2021"), []
    cells = adata.obs.groupby(["replicate", "perturbation"], observed=True).indices
    populations = {
        labels: Population(adata.X[rows]) for labels, rows in cells.items() if len(rows) >= FEWEST_CELLS
    }
    replicates = list(adata.obs["replicate"].unique())
    design = {"group_key": "replicate", "condition_key": "perturbation", "control": "control"}
    table = sw.get.response(sw.tl.parallel_trends(adata, target=replicates, **design))

    def change(replicate, knock_out):
        return populations[replicate, knock_out].mean() - populations[replicate, "control"].mean()

    for (replicate, knock_out), rows in table.groupby(["group", "state"]):
        others = [
            change(other, knock_out)
            for other in replicates
            if other != replicate and (other, knock_out) in populations
        ]
        if (replicate, knock_out) in populations and others:
            guesses = {"default": rows["change"], "mean shift": np.mean(others, axis=0), "no change": 0}
            truth = change(replicate, knock_out)
            errors.append(
                {"knock-out": knock_out}
                | {name: 1000 * np.mean((guess - truth) ** 2) for name, guess in guesses.items()}
            )
    means = pd.DataFrame(errors).groupby("knock-out").mean()
    worse = means.gt(1.05 * means["no change"], axis=0).sum()
    return pd.DataFrame({"error": means.mean(), f"of {len(means)}, over 5% worse than no change": worse})


def intervals():
    """How often 90% intervals hold the measured change, in all genes and in those that lead."""
    rows = {}
    for task, courses in studies().items():
        sizes = [len(cells) for course in courses for cells in course]
        labels = np.repeat(np.indices((len(courses), 2)).reshape(2, -1), sizes, axis=1)
        obs = pd.DataFrame({"group": labels[0], "state": labels[1]}).rename(index=str)
        adata = AnnData(
            np.vstack([cells.values.toarray() for course in courses for cells in course]), obs=obs
        )
        targets = range(len(courses))
        table = sw.get.response(
            sw.tl.parallel_trends(adata, group_key="group", target=targets, condition_key="state")
        )
        truth = np.concatenate([after.mean() - before.mean() for before, after in courses])
        is_held = (table["low"] <= truth) & (truth <= table["high"])
        is_leading = table["change"].abs().groupby(table["group"]).rank(ascending=False) <= min(
            100, adata.n_vars // 3
        )
        single_width = np.quantile(abs(table["change"] - truth), 0.9)
        rows[task] = {
            "all genes": is_held.mean(),
            "leading genes": is_held[is_leading].mean(),
            "leading genes, one width for all": (abs(table["change"] - truth) <= single_width)[
                is_leading
            ].mean(),
        }
    return pd.DataFrame(rows).T


def ablation():
    """One part taken out at a time: mean errors over those of no change, and that within mixtures' types."""
    parts = [
        "subpopulations",
        "proportions",
        "weighted",
        "persistence",
        "correlations",
        "shrinkage",
        "quantiles",
    ]
    recipes = {"default": Recipe()} | {f"{part}=False": replace(Recipe(), **{part: False}) for part in parts}
    predictors = {name: ours(recipe) for name, recipe in recipes.items()}
    shares = shares_of_no_change(predictors, ("energy_distance", "covariance_error"))
    within = {
        name: np.mean([mixture_errors(predictor, *sample)["within"] for sample in blood_mixtures().values()])
        for name, predictor in predictors.items()
    }
    return pd.DataFrame(
        {
            "energy distance": shares["energy_distance"].mean(axis=1),
            "in the five main tasks": shares["energy_distance"][list(STUDIES)].mean(axis=1),
            "covariances": shares["covariance_error"].mean(axis=1),
            "mixtures": within,
        }
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.DataWarning)  # small groups are part of these data
    run(wide, few, groups, types, mixtures, planted, screen, intervals, ablation)
