"""The package is a good guest: of the BLAS libraries, of a container or a job, and of a log."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
import scanpy as sc

import sc_wasserstein as sw
from sc_wasserstein import _blas, _limits
from sc_wasserstein._report import progress

MEGABYTE = 2**20


class Library:
    """Stands in for a BLAS with four threads, whose setting lives in `state`."""

    def __init__(self, internal_api, threading_layer, state):
        self.internal_api, self.threading_layer, self.state = internal_api, threading_layer, state

    @property
    def num_threads(self):
        return getattr(self.state, "count", 4)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.fixture(params=["mkl", "openmp", "pthreads", "installed"])
def library(request, monkeypatch):
    if request.param == "installed":
        if not _blas._libraries():
            pytest.skip("this BLAS has no setting that can be reached, as with Accelerate on macOS")
        real = _blas._libraries()[0]
        before = real.num_threads
        _blas._set_threads({real: 4})
        yield real
        _blas._set_threads({real: before})
        return
    state = SimpleNamespace() if request.param == "pthreads" else threading.local()
    fake = Library("mkl" if request.param == "mkl" else "openblas", request.param, state)
    monkeypatch.setattr(_blas, "_libraries", lambda: [fake])
    yield fake


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_limit_holds_in_the_workers_and_is_restored(library, n_jobs):
    assert set(sw.Workers(n_jobs).map(lambda _: library.num_threads, range(6))) == {1}
    assert library.num_threads == 4


def test_the_first_of_two_threads_may_leave_first(library):
    with ThreadPoolExecutor(1) as other:
        second = ExitStack()
        before = other.submit(lambda: library.num_threads).result()
        with _blas.one_blas_thread():
            other.submit(second.enter_context, _blas.one_blas_thread()).result()
        during = other.submit(lambda: library.num_threads).result()
        other.submit(second.close).result()
        after = other.submit(lambda: library.num_threads).result()
        assert (during, after, library.num_threads) == (1, before, 4)


def test_streams_of_results_may_end_in_any_order(library):
    assert len(list(zip(*(sw.Workers(1).map(abs, range(3)) for _ in range(2)), strict=True))) == 3
    assert library.num_threads == 4


def test_work_goes_on_where_no_library_can_be_limited(monkeypatch):
    monkeypatch.setattr(_blas, "_libraries", list)
    assert list(sw.Workers(2).map(abs, [-1, 2])) == [1, 2]


def assert_limit(n_bytes):
    _limits.require_memory(n_bytes, "This", "Ask for less.")
    with pytest.raises(MemoryError, match="Ask for less"):
        _limits.require_memory(n_bytes + 1, "This", "Ask for less.")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A large machine with no control groups and no job."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**50))
    monkeypatch.setattr(_limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_limits, "GROUPS", tmp_path)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/", "memory.max": "5000\n"},
        {"own": "0::/job/step", "job/step/memory.max": "max\n", "job/memory.max": "5000\n"},
        {"own": "5:cpu:/\n4:memory:/docker/1f", "memory/memory.limit_in_bytes": "5000\n"},
        {"own": "4:memory:/job", "memory/job/memory.limit_in_bytes": "5000", "memory.max": "10"},
    ],
)
def test_a_control_group_limits_memory(host, files):
    for name, text in files.items():
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / name).write_text(text)
    assert_limit(5000)


@pytest.mark.usefixtures("host")
@pytest.mark.parametrize("job", [{"MEM_PER_NODE": "600"}, {"MEM_PER_CPU": "200", "CPUS_ON_NODE": "3"}])
def test_a_slurm_job_limits_memory(job, monkeypatch):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert_limit(600 * MEGABYTE)


@pytest.mark.usefixtures("host")
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces it")
def test_ulimit_limits_memory(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (MEGABYTE, psutil.RLIM_INFINITY))
    assert_limit(MEGABYTE)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("verbosity", [0, 1])
@pytest.mark.parametrize("stream", [Terminal, Notebook, io.StringIO])
def test_bars_are_drawn_only_for_someone_who_is_watching(stream, verbosity, monkeypatch, request):
    monkeypatch.setattr(sys, "stderr", stream())
    request.addfinalizer(partial(setattr, sc.settings, "verbosity", sc.settings.verbosity))
    sc.settings.verbosity = verbosity
    with progress(range(3), "Working") as bar:
        bar.refresh()
    assert ("Working" in sys.stderr.getvalue()) == (verbosity > 0 and stream is not io.StringIO)
