"""How the package's Numba functions are compiled and cached."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numba import config, njit
from numba.core.caching import FunctionCache

if TYPE_CHECKING:
    from collections.abc import Callable

#: As `fastmath`: sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
VECTORISE = {"reassoc", "contract"}


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, without the GIL, and cached until any file in the function's folder changes.

    Machine code includes the functions and constants that it uses, but `cache=True` watches the caller's
    file alone, and pip leaves caches behind on an upgrade.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=True, **options)(function)
        if not config.DISABLE_JIT:
            dispatcher._cache = FunctionCache(function)
            dispatcher._cache._cache_file._source_stamp = _digest(Path(function.__code__.co_filename).parent)
        return dispatcher

    return decorate


@cache
def _digest(folder: Path) -> bytes:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
