"""Run independent tasks on threads or on a Dask cluster."""

from __future__ import annotations

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from distributed import Client

Result = TypeVar("Result")


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def progress(items: Iterable[Any] | None, label: str | None, total: int | None = None) -> tqdm:
    """A bar that appears only if the work outlasts two seconds, and leaves nothing behind."""
    return tqdm(items, desc=label, total=total, delay=2, leave=False, disable=label is None)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context in which matrix products round alike, whatever the number of cores."""
    return _blas().limit(limits=1, user_api="blas")


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Results never depend on it.

    Parameters
    ----------
    n_jobs
        Number of threads. `None` and -1 mean all cores, -2 all but one.
    client
        A Dask client, to run the tasks on its cluster instead.
    """

    n_jobs: int | None = None
    client: Client | None = None

    def __post_init__(self) -> None:
        if self.n_jobs == 0:
            raise ValueError(
                "n_jobs=0 leaves no thread to work. Pass a positive number, or None for all cores."
            )

    def map(
        self,
        function: Callable[..., Result],
        tasks: Iterable[Any],
        *shared: Any,
        label: str | None = None,
        total: int | None = None,
    ) -> Iterator[Result]:
        """Yield `function(task, *shared)` for each task, in order.

        Tasks are drawn only a few ahead of the results, so they may stream from disk. Ctrl-C
        waits for the running ones, so each should take a fraction of a second. `shared` travels
        to a cluster once. `label` names the progress bar, and `total` is the number of tasks
        where they have no length.
        """
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            bar = stack.enter_context(progress(tasks, label, total))
            if self.client is None:
                width = effective_n_jobs(self.n_jobs or -1)
                pool = ThreadPoolExecutor(width)
                stack.callback(pool.shutdown, cancel_futures=True)
                submit = pool.submit
                common: Any = _Shared(shared)
            else:
                width = max(sum(self.client.nthreads().values()), 1)
                # A task's result, unlike scattered data, is rebuilt if its worker dies.
                submit = self.client.get_executor(pure=False).submit
                common = self.client.submit(_identity, _Shared(shared), pure=False)
            started = (submit(_run, function, _Shared((task,)), common) for task in tasks)
            running = deque(islice(started, 2 * width))
            while running:
                result = running.popleft().result()
                running.extend(islice(started, 1))
                bar.update()
                yield result


@dataclass(frozen=True)
class _Shared:
    """Arguments in a box that Dask does not search for futures."""

    values: tuple[Any, ...]


def _identity(shared: _Shared) -> _Shared:
    return shared


def _run(function: Callable[..., Result], task: _Shared, shared: _Shared) -> Result:
    return function(*task.values, *shared.values)
