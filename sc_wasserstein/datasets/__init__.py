"""Public data sets, and simulations whose answer is known.

Each describes itself in `.uns["dataset"]`: its `name`, its `credit`, and which `copy` it is
(`"downloaded"`, `"prepared"` or `"simulated"`).
"""

from ._public import available, fetch, kang2018, pbmc3k, stumpf2017
from ._simulated import gaussian_trends, location_scale, simulated_response, translated_bumps

__all__ = [
    "available",
    "fetch",
    "gaussian_trends",
    "kang2018",
    "location_scale",
    "pbmc3k",
    "simulated_response",
    "stumpf2017",
    "translated_bumps",
]
