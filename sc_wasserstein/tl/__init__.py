"""Tools: read an AnnData, compute, and store or return the result."""

from ._cross_validate import cross_validate
from ._parallel_trends import parallel_trends
from ._treatment_effect import treatment_effect

__all__ = ["cross_validate", "parallel_trends", "treatment_effect"]
