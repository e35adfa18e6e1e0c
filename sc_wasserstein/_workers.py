"""Run independent tasks on threads or on a Dask cluster."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from joblib import cpu_count

from ._blas import one_blas_thread
from ._report import progress

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable, Iterator

    from distributed import Client

Result = TypeVar("Result")
#: So many tasks for each thread are drawn ahead of the results, which keeps the threads busy.
TASKS_AHEAD = 3
#: Dask's configuration belongs to the whole process.
_CONFIGURING = threading.Lock()


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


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
        if self.client is None:
            results = _on_threads(_count_threads(self.n_jobs), function, tasks, shared)
        else:
            results = _on_cluster(self.client, function, tasks, shared)
        with one_blas_thread(), progress(tasks, label, total) as bar, closing(results):
            for result in results:
                bar.update()
                yield result


# Counting reads the container's limits, which takes as long as a small task.
_count_cores = cache(cpu_count)


def _count_threads(n_jobs: int | None) -> int:
    # joblib's own count is of processes, and so is one inside a `multiprocessing` worker.
    wanted = n_jobs or -1
    return wanted if wanted > 0 else max(_count_cores() + 1 + wanted, 1)


def _on_threads(
    n_threads: int, function: Callable[..., Result], tasks: Iterable[Any], shared: tuple[Any, ...]
) -> Generator[Result]:
    if n_threads == 1:
        yield from (function(task, *shared) for task in tasks)
        return
    # The calling thread is one of them. Putting it to sleep and waking it would outlast a small task.
    pool = ThreadPoolExecutor(n_threads - 1)
    try:
        started = ((pool.submit(_run, function, _Box((task,)), _Box(shared)), task) for task in tasks)
        running = deque(islice(started, TASKS_AHEAD * n_threads))
        while running:
            for position, (future, task) in enumerate(list(running)):
                if not running[0][0].done() and future.cancel():  # no other thread had begun it
                    running[position] = _finished(function(task, *shared)), None
            result = running.popleft()[0].result()
            running.extend(islice(started, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _finished(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future


def _on_cluster(
    client: Client, function: Callable[..., Result], tasks: Iterable[Any], shared: tuple[Any, ...]
) -> Generator[Result]:
    executor = client.get_executor(pure=False)
    common = _send(client.submit, _identity, _Box(shared), pure=False)
    started = (_send(executor.submit, _run, function, _Box((task,)), common) for task in tasks)
    n_threads = max(sum(client.nthreads().values()), 1)
    running = deque(islice(started, TASKS_AHEAD * n_threads))
    while running:
        result = running.popleft().result()
        running.extend(islice(started, 1))
        yield result


def _send(submit: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Submit a task with its data inside it, of any size.

    Dask advises scattering large data instead. But scattered data die with their worker, whereas a
    task is run again.
    """
    import dask

    with _CONFIGURING, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return submit(*arguments, **options)


@dataclass(frozen=True)
class _Box:
    """Arguments that Dask does not search for futures."""

    values: tuple[Any, ...]


def _identity(shared: _Box) -> _Box:
    return shared


def _run(function: Callable[..., Result], task: _Box, shared: _Box) -> Result:
    with one_blas_thread():
        return function(*task.values, *shared.values)
