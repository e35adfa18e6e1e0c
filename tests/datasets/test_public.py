import runpy
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import sc_wasserstein as sw
from sc_wasserstein.datasets import _prepare

NAMES = ["pbmc3k", "kang2018", "stumpf2017"]
command = runpy.run_path(str(Path(__file__).parents[2] / "data_fetch.py"))["main"]


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_pbmc3k_joins_labels_to_counts_by_barcode(server):
    adata = sw.datasets.pbmc3k()
    assert list(adata.var_names) == ["CD3E", "LYZ", "PPBP"]
    assert adata.obs_names[0] == "CELL7-1"
    np.testing.assert_array_equal(adata.X.toarray()[:, 0], np.arange(8, 0, -1))
    np.testing.assert_array_equal(adata.obsm["X_umap"][0], [0, 1])
    types = ["CD4 T", "CD14+ Mono", "B", "CD8 T", "NK", "FCGR3A+ Mono", "DC", "Platelet"]
    assert adata.obs.to_dict("list") == {"cell_type": types}


def test_pbmc3k_reads_the_old_file_format_quietly(tmp_path):
    cells = [("A-1", 0), ("B-1", 1), ("C-1", 0)]
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.ones((3, 1), dtype=np.float32)
        file["obs"] = np.array(cells, dtype=[("index", "S3"), ("louvain", "i1")])
        file["var"] = np.array([("LYZ", "ENSG1")], dtype=[("index", "S3"), ("gene_ids", "S5")])
        file["obsm"] = np.zeros(3, dtype=[("X_umap", "f4", 2)])
        file["uns/louvain_categories"] = np.array(["B cells", "NK cells"], dtype="S8")
    adata = _prepare.pbmc3k(tmp_path / "old.h5ad", tmp_path / "old.h5ad")
    assert list(adata.obs["cell_type"]) == ["B", "NK", "B"]


def test_kang2018_takes_the_prepared_names(server):
    adata = sw.datasets.kang2018()
    assert adata.obs.to_dict("list") == {
        "condition": ["stim", "ctrl"] * 4,
        "cell_type": ["CD4 T", "CD14 Mono", "B", "CD8 T", "NK", "CD16 Mono", "DC", "Mk"],
        "donor": ["1016"] * 4 + ["101"] * 4,
    }
    assert adata.obs["condition"].min() == "ctrl"
    assert (adata.X.format, adata.X.dtype) == ("csr", np.float32)
    np.testing.assert_array_equal(adata.X.toarray().ravel(), np.arange(16))


def test_stumpf2017_drops_failed_and_outlying_cells(server):
    obs = sw.datasets.stumpf2017().obs
    table = pd.crosstab(obs["time"], obs["cell_line"])
    assert list(table.index) == [0, 24, 48, 72, 96, 120, 168]
    assert table.to_dict("list") == {"E14": [46] * 7, "R1": [47] * 7}
    assert obs.index[0] == "E14tg2a-0h_2A"


def test_stumpf2017_measures_from_the_faintest_detected_value(server):
    adata = sw.datasets.stumpf2017()
    expression, delay = adata.to_df(), adata.obs["time"] / 168
    assert adata.n_vars == 96
    np.testing.assert_allclose(expression["Actb"], 18, atol=1e-5)
    np.testing.assert_allclose(expression["Faint"], delay, atol=1e-5)
    np.testing.assert_allclose(expression["Gene1"], 8 + delay, atol=1e-5)
    assert not expression["Absent"].any()
    assert (adata[:, "Absent"].layers["ct"] == 28.5).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_fetched_folder_gives_the_download_without_a_network(name, server, tmp_path, monkeypatch):
    downloaded = getattr(sw.datasets, name)()
    assert sw.datasets.fetch(name, folder=tmp_path / "new") == tmp_path / "new" / f"{name}.h5ad"
    server.requested.clear()
    monkeypatch.setenv("SC_WASSERSTEIN_DATA", str(tmp_path / "new"))
    loaded = getattr(sw.datasets, name)()
    assert server.requested == []
    pd.testing.assert_frame_equal(loaded.to_df(), downloaded.to_df())
    pd.testing.assert_frame_equal(loaded.obs, downloaded.obs)
    credit = sw.datasets.available().loc[name, "credit"]
    assert loaded.uns == downloaded.uns == {"dataset": {"name": name, "copy": "downloaded", "credit": credit}}


def test_another_prepared_copy_says_so_and_has_the_same_columns(server, tmp_path, monkeypatch):
    downloaded = sw.datasets.kang2018()
    obs = {"donor": ["101", "107"], "demuxlet": "SNG", "cell_type": "pDC", "condition": ["ctrl", "stim"]}
    AnnData(np.eye(2), obs=pd.DataFrame(obs, index=["a", "b"])).write_h5ad(tmp_path / "kang2018.h5ad")
    monkeypatch.setenv("SC_WASSERSTEIN_DATA", str(tmp_path))
    prepared = sw.datasets.kang2018()
    assert prepared.uns["dataset"]["copy"] == "prepared"
    assert list(prepared.obs) == list(downloaded.obs)
    assert prepared.obs["condition"].dtype == downloaded.obs["condition"].dtype


def test_a_missing_or_damaged_prepared_file_is_not_replaced_by_a_download(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SC_WASSERSTEIN_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"there is no .*pbmc3k\.h5ad.*sw\.datasets\.fetch"):
        sw.datasets.pbmc3k()
    (tmp_path / "pbmc3k.h5ad").write_bytes(server.files["pbmc3k.h5ad"][:2000])
    with pytest.raises(OSError, match="damaged"):
        sw.datasets.pbmc3k()
    assert server.requested == []


def test_the_cache_is_used_until_it_is_damaged(server, cache):
    sw.datasets.kang2018()
    sw.datasets.kang2018()
    assert len(server.requested) == 1
    (cache / "downloads" / "kang_2018.h5ad").write_bytes(b"damaged")
    assert sw.datasets.kang2018().n_obs == 8
    assert len(server.requested) == 2


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda body: body[: len(body) // 2], "Could not download"),
        (lambda body: body[::-1], "wrong checksum"),
    ],
    ids=["interrupted", "corrupt"],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(tamper, message, server, cache):
    server.tamper = tamper
    with pytest.raises(OSError, match=message):
        sw.datasets.fetch("kang2018")
    assert files_in(cache) == []
    server.tamper = bytes
    assert sw.datasets.kang2018().n_obs == 8


def test_an_interrupted_save_leaves_no_prepared_file(server, cache, monkeypatch):
    def write_half(file, _):
        file.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(KeyboardInterrupt):
        sw.datasets.fetch("kang2018")
    assert files_in(cache) == ["kang_2018.h5ad"]


def test_being_offline_names_the_way_out(cache):
    with pytest.raises(OSError, match=r"Could not download http://127\.0\.0\.1.*SC_WASSERSTEIN_DATA"):
        sw.datasets.pbmc3k()
    assert files_in(cache) == []


def test_a_misspelt_name_lists_what_exists():
    with pytest.raises(ValueError, match="'kang2018'"):
        sw.datasets.fetch("kang")


def test_the_command_lists_with_credits(capsys):
    command([])
    printed = capsys.readouterr().out
    assert all(text in printed for text in [*NAMES, "10x Genomics", "Kang et al.", "Stumpf et al."])


@pytest.mark.parametrize(("choice", "saved"), [("kang2018", ["kang2018"]), ("all", NAMES)])
def test_the_command_fetches_to_the_chosen_folder(choice, saved, server, tmp_path):
    command([choice, "--folder", str(tmp_path)])
    assert {file.stem for file in tmp_path.glob("*.h5ad")} == set(saved)


@pytest.mark.parametrize("kind", ["foreign", "analysed", "link", "folder"])
def test_the_command_never_replaces_a_file(kind, server, tmp_path, request):
    if kind == "link":
        request.getfixturevalue("links")
    folder = tmp_path / "mine"
    file = sw.datasets.fetch("kang2018", folder=folder)
    assert sw.datasets.fetch("kang2018", folder=folder) == file  # its own is no obstacle
    file.unlink()
    makers = {
        "foreign": lambda: file.write_text("mine"),
        "analysed": lambda: sw.datasets.kang2018()[:4].copy().write_h5ad(file),
        "link": lambda: file.symlink_to("elsewhere"),
        "folder": file.mkdir,
    }
    makers[kind]()
    before = file.lstat()
    with pytest.raises(SystemExit, match="holds something else"):
        command(["kang2018", "--folder", str(folder)])
    assert (file.lstat().st_ino, file.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert list(folder.iterdir()) == [file]


def test_the_command_fails_without_a_traceback():
    with pytest.raises(SystemExit, match="Could not download"):
        command(["pbmc3k"])
