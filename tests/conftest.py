import signal

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

mpl.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def links(tmp_path_factory):
    """For tests that make symbolic links, which Windows allows only with a privilege."""
    try:
        (tmp_path_factory.mktemp("links") / "link").symlink_to("nothing")
    except OSError:
        pytest.skip("this user may not make symbolic links")


@pytest.fixture(scope="session")
def client():
    """A cluster of two worker processes."""
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A shell makes its background jobs ignore it, and some tests send it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
