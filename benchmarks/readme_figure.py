"""Draw docs/images/overview.png from public data: python benchmarks/readme_figure.py"""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import sc_wasserstein as sw

IMAGE = Path(__file__).parents[1] / "docs" / "images" / "overview.png"
GENES = ["ISG15", "IFI6", "MX1", "IFIT1", "CD74"]


def panel(subfigure, title):
    subfigure.suptitle(title, weight="bold", size="x-large")
    return {"ax": subfigure.subplots(), "show": False}


def main():
    blood = sw.datasets.pbmc3k()
    sw.tl.singular_vectors(blood)
    sw.tl.gene_modules(blood)
    moves = sw.tl.explain_distance(blood, groupby="cell_type", source="NK", target="B")

    kang = sw.datasets.kang2018()
    sizes = kang.obs.groupby(["cell_type", "condition"], observed=True).size().unstack().min(axis=1)
    kang = kang[kang.obs["cell_type"].isin(sizes.index[sizes >= 40])]
    predicted = sw.tl.parallel_trends(kang, group_key="cell_type", target="B", condition_key="condition")

    figure = Figure(figsize=(14, 9.6), dpi=110, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    parts = figure.subfigures(2, 2, width_ratios=[6, 7.4], height_ratios=[5.2, 4.4], wspace=0.04, hspace=0.04)
    sw.pl.cell_distances(blood, "cell_type", **panel(parts[0, 0], "Distances between cells (PBMC 3k)"))
    sw.pl.gene_map(blood, **panel(parts[0, 1], "Distances between genes, learned with them"))
    sw.pl.explanation(moves, n=10, **panel(parts[1, 0], "Why two cell types differ"))
    title = "A held-out response to interferon (Kang et al. 2018)"
    sw.pl.gene_distributions(predicted, GENES, observed=kang, **panel(parts[1, 1], title))

    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(IMAGE, optimize=True)
    print(f"Wrote {IMAGE.name}, {IMAGE.stat().st_size / 1000:.0f} kB.")


if __name__ == "__main__":
    main()
