"""How the package speaks: its logger and its warnings."""

import logging
import sys
import warnings
from pathlib import Path

# A notebook shows records of level INFO once the user calls `logging.basicConfig(level="INFO")`.
logger = logging.getLogger("sc_wasserstein")


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it reached its tolerance."""


class DataWarning(UserWarning):
    """Part of the input was left out, or is too small to trust."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    package, frame, level = Path(__file__).parent, sys._getframe(), 1
    while frame.f_back is not None and Path(frame.f_code.co_filename).is_relative_to(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
