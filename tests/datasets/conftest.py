"""A loopback server that stands in for the publishers, with made-up values in their layouts."""

import hashlib
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pooch
import pytest
from anndata import AnnData
from scipy import sparse

from sc_wasserstein.datasets._download import Remote
from sc_wasserstein.datasets._studies import STUDIES

PUBLISHED_TYPES = [
    "CD4 T cells",
    "CD14+ Monocytes",
    "B cells",
    "CD8 T cells",
    "NK cells",
    "FCGR3A+ Monocytes",
    "Dendritic cells",
    "Megakaryocytes",
]


def pbmc_files():
    """Ten cells, of which eight are labelled, in reverse. Cell i has i + 1 counts of each common gene."""
    cells = [f"CELL{i}-1" for i in range(10)]
    counts = np.tile(np.arange(1, 11, dtype=np.float32)[:, None], 4)
    counts[2:, 3] = 0
    var = pd.DataFrame({"gene_ids": [f"ENSG{i}" for i in range(4)]}, index=["CD3E", "LYZ", "PPBP", "RARE"])
    labels = pd.DataFrame({"louvain": pd.Categorical(PUBLISHED_TYPES), "n_genes": 3}, index=cells[7::-1])
    return {
        "pbmc3k_raw.h5ad": AnnData(sparse.csr_matrix(counts), obs=pd.DataFrame(index=cells), var=var),
        "pbmc3k.h5ad": AnnData(-np.ones((8, 2)), obs=labels, obsm={"X_umap": np.arange(16.0).reshape(8, 2)}),
    }


def kang_file():
    obs = pd.DataFrame(
        {
            "label": ["stim", "ctrl"] * 4,
            "cell_type": PUBLISHED_TYPES,
            "replicate": ["patient_1016"] * 4 + ["patient_101"] * 4,
            "nCount_RNA": 1.0,
        },
        index=pd.Index([f"CELL{i}-1" for i in range(8)], name="index"),
    )
    var = pd.DataFrame({"name": ["ISG15", "LYZ"]}, index=["ISG15", "LYZ"])
    return AnnData(sparse.csc_matrix(np.arange(16.0).reshape(8, 2)), obs=obs, var=var)


def stumpf_array(hours):
    """Controls at Ct 10 and 12, a cycle later by day 7. Wells 0 and 95 failed; well 1 is an outlier."""
    wells = [f"{line}-{hours}h {i}A" for line in ("E14tg2a", "R1") for i in range(48)]
    genes = ["Actb", "Gapdh", "Faint", "Absent", *(f"Gene{i}" for i in range(92))]
    ct = pd.DataFrame(20.0, index=pd.Index(genes, name="Genes"), columns=wells)
    ct.iloc[:4] = np.array([[10 + hours / 168], [12 + hours / 168], [28], [28.5]])
    ct.iloc[4] += np.arange(96) % 4
    ct.iloc[0, 0], ct.iloc[1, 95], ct.iloc[4:, 1] = 15.5, 999, 999
    if hours in (96, 168):
        ct = ct.reindex(index=[*genes, ""], columns=[*wells, ""])
    return ct.to_csv(sep="\t", lineterminator="\r").encode()


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for name, adata in {**pbmc_files(), "kang_2018.h5ad": kang_file()}.items():
        adata.write_h5ad(folder / name)
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    for hours in (0, 24, 48, 72, 96, 120, 168):
        files[f"2015-01-08 {hours}H sample Ct values.txt"] = stumpf_array(hours)
    return files


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        name = unquote(self.path[1:])
        self.server.requested.append(name)
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(self.server.tamper(body))

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def point_at(published, cache, monkeypatch):
    """Move every address to a loopback port. It starts closed, so no test can reach a real publisher."""

    def move_to(port):
        for name, study in STUDIES.items():
            files = [remote.url.rpartition("/")[2] for remote in study.remotes]
            remotes = [
                Remote(f"http://127.0.0.1:{port}/{file}", hashlib.sha256(published[file]).hexdigest())
                for file in files
            ]
            monkeypatch.setitem(STUDIES, name, replace(study, remotes=tuple(remotes)))

    monkeypatch.delenv("SC_WASSERSTEIN_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda _: cache)
    with socket.socket() as closed:  # bound, so that nothing else takes the port, but not listening
        closed.bind(("127.0.0.1", 0))
        move_to(closed.getsockname()[1])
        yield move_to


@pytest.fixture
def server(published, point_at):
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requested, server.tamper = published, [], bytes
        point_at(server.server_port)
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
