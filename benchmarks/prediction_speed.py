"""The time of many predictions, warm. `scale.py` has large targets.

Parts to name: targets donors folds references.
"""

import warnings

import pandas as pd
from common import kang_donors, read, run, timed

import sc_wasserstein as sw

BY_TYPE = {"group_key": "cell_type", "condition_key": "condition", "order": ["ctrl", "stim"]}
BY_GROUP = {"group_key": "group", "condition_key": "condition"}


def cell_types(together):
    """The seconds to predict all eight types of Kang from counts."""
    adata = read("kang2018_large")
    types = list(adata.obs["cell_type"].unique())
    sw.tl.parallel_trends(adata[::10].copy(), target=types[0], **BY_TYPE)
    targets = [types] if together else types
    return sum(timed(sw.tl.parallel_trends, adata, target=target, **BY_TYPE) for target in targets)


def targets():
    seconds = {"one call": cell_types(together=True), "a call for each": cell_types(together=False)}
    return compared(seconds)


def donors():
    """One of Kang's eight donors predicted from counts, and all of them held out in turn."""
    adata, design = kang_donors(), BY_TYPE | {"group_key": "donor"}
    sw.tl.cross_validate(adata[::10].copy(), **design)
    seconds = {
        "parallel_trends": timed(sw.tl.parallel_trends, adata, target="1256", **design),
        "cross_validate": timed(sw.tl.cross_validate, adata, **design),
    }
    return compared(seconds)


def folds():
    """Cross-validation of groups with 60 cells in each state and 300 genes."""
    studies = {n: sw.datasets.simulated_response(n_groups=n, n_cells=60, n_genes=300) for n in (3, 10, 100)}
    sw.tl.cross_validate(studies.pop(3), **BY_GROUP)
    return compared(
        {f"{n} groups": timed(sw.tl.cross_validate, adata, **BY_GROUP) for n, adata in studies.items()}
    )


def references():
    """A prediction from 300 references, beside the distances of that object."""
    adata = sw.datasets.simulated_response(n_groups=301, n_cells=30, n_genes=300)
    sw.tl.singular_vectors(adata[:1000].copy())
    sw.tl.parallel_trends(adata[:600], target="g0", **BY_GROUP)
    seconds = {
        "singular_vectors": timed(sw.tl.singular_vectors, adata),
        "parallel_trends": timed(sw.tl.parallel_trends, adata, target="g0", **BY_GROUP),
    }
    return compared(seconds)


def compared(seconds):
    column = pd.Series(seconds)
    return pd.DataFrame({"seconds": column, "over the first": column / column.iloc[0]})


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.DataWarning)
    run(targets, donors, folds, references)
