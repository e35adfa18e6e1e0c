"""Run the tutorials and store their outputs: python tutorials/refresh.py [NOTEBOOK ...]

Unlike `jupyter execute --inplace`, this leaves out timings and progress bars, shrinks the figures, and
refuses to store a warning.
"""

import base64
import io
import os
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

PROGRESS_BAR = re.compile(r"\r[^\r\n]*")


def shrink(encoded):
    """A PNG in 256 colours, which is about a third of the size."""
    image, file = Image.open(io.BytesIO(base64.b64decode(encoded))), io.BytesIO()
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(
        file, "png", optimize=True
    )
    return base64.b64encode(file.getvalue()).decode()


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False).execute()
    for cell in notebook.cells:
        if errors := [output for output in cell.get("outputs", []) if output.get("name") == "stderr"]:
            if message := PROGRESS_BAR.sub("", "".join(error.text for error in errors)).strip():
                sys.exit(f"{path.name} was left as it was, since a cell warns:\n{message}")
            cell.outputs = [output for output in cell.outputs if output not in errors]
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = shrink(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # any backend but the kernel's own would store no figures
    os.environ["PYTHONWARNINGS"] = "ignore:IProgress not found"  # from umap, where ipywidgets is missing
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
        start = time.perf_counter()
        refresh(path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s")
