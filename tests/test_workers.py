"""Tasks run in order, stream, stop on Ctrl-C, and outlive a worker."""

import _thread
import multiprocessing
import os
import threading
import time
from itertools import count, islice

import numpy as np
import pytest

import sc_wasserstein as sw


def test_tasks_are_drawn_only_a_few_ahead():
    tasks = count()
    assert list(islice(sw.Workers(2).map(pow, tasks, 2), 5)) == [0, 1, 4, 9, 16]
    assert next(tasks) < 12


def test_an_interrupt_abandons_the_waiting_tasks():
    done = []

    def task(number):
        if number == 3:
            _thread.interrupt_main()
        time.sleep(0.01)
        done.append(number)

    with pytest.raises(KeyboardInterrupt):
        list(sw.Workers(2).map(task, range(1000)))
    assert len(done) < 12


def test_a_multiprocessing_worker_gets_the_threads_it_asks_for(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    meeting = threading.Barrier(2, timeout=10)
    assert sorted(sw.Workers(2).map(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_large_arrays_reach_a_cluster_without_warnings(client):
    large = np.ones(2_000_000)
    assert list(sw.Workers(client=client).map(np.dot, [large], large)) == [len(large)]


def test_the_result_is_the_same_when_a_worker_dies(client, tmp_path):
    from distributed import WorkerPlugin

    mark = tmp_path / "died"

    class DieOnce(WorkerPlugin):
        """End the first worker that is about to start its tenth task."""

        started = 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 10 and not mark.exists():
                mark.touch()
                os._exit(1)

    adata = sw.datasets.simulated_response(n_groups=1, n_cells=20, n_genes=20)
    options = {"dense": False, "tol": 0, "max_iter": 3, "copy": True}
    client.register_plugin(DieOnce(), name="die")
    survived = sw.tl.singular_vectors(adata, client=client, **options)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("die")
    expected = sw.tl.singular_vectors(adata, **options)
    assert mark.exists()
    np.testing.assert_array_equal(survived.varp["wsv"], expected.varp["wsv"])
    assert (survived.obsp["wsv_distances"] != expected.obsp["wsv_distances"]).nnz == 0


@pytest.mark.parametrize("n_jobs", [2, 3])
def test_the_caller_is_one_of_the_threads_and_each_task_runs_once(n_jobs):
    meeting, runs = threading.Barrier(n_jobs, timeout=10), []

    def task(number):
        if number < n_jobs:
            meeting.wait()
        runs.append((number, threading.get_ident()))
        return number

    assert list(sw.Workers(n_jobs).map(task, range(200))) == list(range(200))
    numbers, threads = zip(*runs, strict=True)
    assert sorted(numbers) == list(range(200))
    assert len(set(threads)) == n_jobs
    assert threading.get_ident() in threads
