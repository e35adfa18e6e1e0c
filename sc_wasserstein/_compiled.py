"""How the package's Numba functions are compiled and cached."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numba

if TYPE_CHECKING:
    from collections.abc import Callable

#: As `fastmath`: sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
VECTORISE = {"reassoc", "contract"}
#: Numba's settings, which it creates as it reads the environment.
config: Any = numba.config


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, without the GIL, and cached until any file in the function's folder changes.

    Machine code includes the functions and constants that it uses. But Numba watches the caller's file
    alone, and pip leaves caches behind on an upgrade. So the folder's digest goes into the function's
    qualified name, after which Numba names its cache.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
        return numba.njit(nogil=True, cache=True, **options)(function)

    return decorate


def require_compiler() -> None:
    """Refuse to go on where Numba has been told to run its functions as Python."""
    if config.DISABLE_JIT:
        raise RuntimeError(
            "NUMBA_DISABLE_JIT is set, but the transport solvers use vector instructions that exist only "
            "as compiled code. Unset it, and start Python again."
        )


@cache
def _digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), Path(__file__)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
