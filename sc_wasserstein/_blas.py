"""Hold the linear algebra libraries at one thread, and give their threads back afterwards.

Some libraries have one setting for the whole process (pip's OpenBLAS), and others one for each thread
(MKL, and builds on OpenMP). Calls overlap, so a setting is restored when the last of its users leaves.
Apple's Accelerate has no setting that threadpoolctl can reach, and keeps its threads.
"""

from __future__ import annotations

import threading
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from threadpoolctl import OpenBLASController, ThreadpoolController

if TYPE_CHECKING:
    from collections.abc import Iterator

    from threadpoolctl import LibController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context in which matrix products round alike, whatever the number of cores."""
    with _PROCESS, _THREAD.limit:
        yield


class _Limit:
    """Keeps the libraries of one scope at one thread, from the first entry to the last exit."""

    def __init__(self, *, per_thread: bool) -> None:
        self.per_thread = per_thread
        self.lock = threading.RLock()
        self.n_users = 0
        self.before: dict[LibController, int] = {}

    def __enter__(self) -> None:
        with self.lock:
            if self.n_users == 0:
                libraries = [lib for lib in _libraries() if _is_per_thread(lib) == self.per_thread]
                self.before = {library: library.num_threads for library in libraries}
                _set_threads(dict.fromkeys(libraries, 1))
            self.n_users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if self.n_users == 0:
                _set_threads(self.before)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.limit = _Limit(per_thread=True)


_PROCESS, _THREAD = _Limit(per_thread=False), _ThreadState()


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _is_per_thread(library: LibController) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set_threads(counts: dict[LibController, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
    # threadpoolctl would otherwise ignore every thread but this one, which may not be the last to leave.
    OpenBLASController.clear_controlling_thread()
