"""Learn distances between cells and between genes, for an .h5ad file or as an offline demo."""

from __future__ import annotations

import os
import re
import signal
import sys
import warnings
from argparse import ArgumentParser
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import anndata
import scanpy as sc
from matplotlib.figure import Figure

from . import datasets, get, pl, tl
from ._store.files import as_h5ad, write_whole
from ._units.detection import StatedUnits

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.figure import SubFigure

MARKERS = {"CD3D": "T cells", "MS4A1": "B cells", "GNLY": "NK cells", "S100A8": "monocytes"}
DEMO_FIGURE = "sc_wasserstein_demo"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. A mistake or Ctrl-C ends it with one line and a status that is not zero."""
    parser = ArgumentParser(prog="python -m sc_wasserstein", description=__doc__)
    parser.add_argument("input", nargs="?", type=Path, help="counts or log-normalised values, as .h5ad")
    parser.add_argument("output", nargs="?", type=Path, help="the .h5ad to write, with a .png beside it")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--layer", help="read this layer instead of .X")
    source.add_argument("--raw", action="store_true", help="read .raw, which becomes .X of the output")
    parser.add_argument(
        "--batch-key",
        action="append",
        metavar="COLUMN",
        help="a column of .obs with batches to integrate; repeat it for several",
    )
    parser.add_argument("--units", choices=get_args(StatedUnits), help="what the values are, if not detected")
    parser.add_argument("--gene-symbols", metavar="COLUMN", help="the column of .var with the names to show")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output, never the input")
    options = vars(parser.parse_args(arguments))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            if not any(options.values()):
                demo()
            elif options["output"] is None:
                raise ValueError("Give both an input and an output path, or no arguments for the demo.")
            else:
                analyse(options.pop("input").expanduser(), options.pop("output").expanduser(), **options)
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        sys.exit(f"error: {_for_the_shell(error)}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def demo() -> None:
    """Show both methods without a network: distances on real cells, and a prediction on simulated ones."""
    numbered = (Path(f"{DEMO_FIGURE}{f'_{n}' if n > 1 else ''}.png") for n in count(1))
    picture = next(path for path in numbered if not os.path.lexists(path))
    _require_writable(picture)
    figure = Figure(figsize=(9, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[4, 3], squeeze=False).flat

    print("Real blood cells: the sample of PBMC 68k (10x Genomics) that scanpy ships.")
    adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    _learn(adata)
    print("\nThe genes nearest to some markers, found without labels:")
    for marker, cells in MARKERS.items():
        nearest = get.nearest_genes(adata, marker, n=6)["neighbor"]
        print(f"  {f'{marker} ({cells})':20}{', '.join(nearest)}")
    top.suptitle("Learned distances, on real blood cells", weight="bold")
    _draw_distances(top, adata, "bulk_labels")

    bottom.suptitle("A predicted response, on simulated cells", weight="bold")
    _predict_simulated(bottom)
    write_whole({picture: _as_png(figure)})
    print(f"\nSaved a figure as {picture}.")


def analyse(source: Path, target: Path, *, raw: bool, overwrite: bool, **options: Any) -> None:
    """Write `source` with its singular vectors and gene modules to `target`, and a figure beside it."""
    if not source.is_file():
        raise ValueError(f"There is no file {source}.")
    if target.suffix != ".h5ad":
        raise ValueError(f"The output must end in .h5ad, and {target} does not.")
    picture = target.with_suffix(".png")
    for path in (target, picture):
        if path.exists() and path.samefile(source):
            raise ValueError(f"{path} is the input, which is never overwritten. Choose another output.")
        if os.path.lexists(path) and not overwrite:
            raise ValueError(f"{path} exists. Choose another output, or pass --overwrite.")
        _require_writable(path)

    adata = _read(source, raw=raw)
    _learn(adata, **options)
    figure = Figure(figsize=(9, 4), layout="constrained")
    _draw_distances(figure, adata, None, options["gene_symbols"])
    write_whole({target: as_h5ad(adata), picture: _as_png(figure)})
    print(f"\nWrote {target} and {picture}. In scanpy, pass neighbors_key='wsv' to umap or leiden.")


def _read(source: Path, *, raw: bool) -> AnnData:
    try:
        adata = anndata.read_h5ad(source)
    except Exception as error:  # what a foreign file raises depends on its contents
        raise ValueError(f"{source} cannot be read as an .h5ad file: {error}") from error
    if raw and adata.raw is None:
        raise ValueError(f"{source} has no .raw. Leave out --raw.")
    return adata.raw.to_adata() if raw else adata


def _learn(adata: AnnData, *, gene_symbols: str | None = None, **options: Any) -> None:
    tl.singular_vectors(adata, gene_symbols=gene_symbols, **options)
    record = adata.uns["wsv"]
    print(
        f"Learned distances for {adata.obs['wsv_used'].sum():,} cells and {adata.var['wsv_used'].sum():,} "
        f"genes: {'' if record['converged'] else 'not '}converged at sweep {len(record['history']['mu'])}."
    )
    tl.gene_modules(adata)
    modules = get.gene_modules(adata, gene_symbols=gene_symbols).groupby("module", observed=True)["gene"]
    print("\nThe clearest gene modules:" if len(modules) else "The genes form no modules.")
    for module, genes in list(modules)[:6]:
        print(f"  {f'{module} ({len(genes)} genes)':20}{', '.join(genes.head(6))}")


def _draw_distances(
    figure: Figure | SubFigure, adata: AnnData, groupby: str | None, gene_symbols: str | None = None
) -> None:
    left, right = figure.subplots(1, 2)
    pl.cell_distances(adata, groupby, ax=left, show=False)
    pl.gene_map(adata, gene_symbols=gene_symbols, ax=right, show=False)


def _predict_simulated(figure: SubFigure) -> None:
    adata = datasets.simulated_response()
    predicted = tl.parallel_trends(adata, group_key="group", target="g0", condition_key="condition")
    scores = tl.cross_validate(adata, group_key="group", condition_key="condition")
    print("\nSimulated cells: each group's response to a stimulus, predicted from the other groups'.")
    print("Mean energy distance to the held-out cells (lower is better):")
    for method, error in scores.groupby("method")["energy_distance"].mean().sort_values().items():
        print(f"  {method:20}{error:.2f}")
    left, right = figure.subplots(1, 2)
    pl.gene_distributions(predicted, observed=adata, ax=left, show=False)
    pl.validation(scores, ax=right, show=False)


def _require_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder, so a file cannot be written there.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK | os.X_OK)):
        raise ValueError(f"{path.parent.absolute()} is not a folder that you can write to.")


def _as_png(figure: Figure) -> bytes:
    contents = BytesIO()
    figure.savefig(contents, format="png", dpi=150)
    return contents.getvalue()


def _for_the_shell(error: Exception) -> str:
    """The message on one line, with any advice on what to read spelt as options."""
    message = re.sub(r"(layer|units)=(?=['\"])", r"--\1 ", str(error))
    message = message.replace("adata.raw.to_adata()", "--raw")
    return " ".join(message.split())


if __name__ == "__main__":
    main()
