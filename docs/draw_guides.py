"""Run the guides' code and draw their pictures: python docs/draw_guides.py [GUIDE.md ...]

A page's `python` blocks run in order, in the folder that SC_WASSERSTEIN_DATA names. Where an image
follows a block, the block's figure is saved as that image. A block fenced as `py` is only an illustration.
"""

import os
import re
import sys
from contextlib import chdir
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import scanpy as sc
from PIL import Image

BLOCK = re.compile(r"```python\n(?P<code>.*?)```\s*(?:!\[[^]]*\]\((?P<image>[^)]+)\))?", re.DOTALL)


def save(figure, path):
    """A PNG in 256 colours, which is about a third of the size."""
    contents = BytesIO()
    figure.savefig(contents, format="png", dpi=130, bbox_inches="tight")
    image = Image.open(contents).convert("RGB")
    path.parent.mkdir(exist_ok=True)
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


def run(guide):
    names = {}
    for block in BLOCK.finditer(guide.read_text(encoding="utf-8")):
        exec(compile(block["code"], guide.name, "exec"), names)
        if block["image"]:
            save(plt.gcf(), guide.parent / block["image"])
        plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams.update({"figure.figsize": (3, 3), "font.size": 8})
    sc.settings.autoshow = False
    guides = [Path(name).resolve() for name in sys.argv[1:]]
    guides = guides or sorted(Path(__file__).resolve().with_name("guides").glob("*.md"))
    folder = os.environ["SC_WASSERSTEIN_DATA"] = str(Path(os.environ["SC_WASSERSTEIN_DATA"]).resolve())
    with chdir(folder):
        for guide in guides:
            print(guide.name)
            run(guide)
