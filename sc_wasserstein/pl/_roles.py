"""The colour of each role in plots of predictions. They stay apart for colour-blind readers."""

from typing import Any

COLOURS = {
    "baseline": "#9a9a9a",
    "predicted": "#d55e00",
    "observed": "#0072b2",
    "parallel trends": "#d55e00",
    "mean shift": "#009e73",
    "no change": "#9a9a9a",
}
#: Where a legend goes, so that it never hides data.
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
