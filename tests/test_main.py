"""The command line, as a user meets it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import anndata as ad
import h5py
import matplotlib.pyplot as plt
import numba
import numpy as np
import pytest

import sc_wasserstein as sw
from sc_wasserstein.__main__ import main


@pytest.fixture
def adata(tmp_path, monkeypatch):
    """Counts, which are also in `in.h5ad` in an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    adata = sw.datasets.simulated_response(n_groups=2, n_cells=30, n_genes=60)
    adata.write_h5ad("in.h5ad")
    return adata


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refused(*arguments):
    """The one line that the command ends with, having changed no file."""
    before = files()
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert files() == before
    assert re.fullmatch("error: .+", stop.value.code)
    return stop.value.code


def test_the_demo_finds_biology_and_keeps_an_earlier_figure(tmp_path):
    (earlier := tmp_path / "sc_wasserstein_demo.png").write_text("earlier")
    command = [sys.executable, "-X", "importtime", "-m", "sc_wasserstein"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"MS4A1 \(B cells\).*(CD79[AB]|BANK1|BLK)", run.stdout)
    scores = dict(re.findall(r"^  (\D+?) +(-?[\d.]+)$", run.stdout.partition("Simulated")[2], re.MULTILINE))
    assert float(scores["parallel trends"]) < float(scores["mean shift"]) < float(scores["no change"])
    assert not re.search(r"warning: |\| +(umap|pynndescent)$", run.stderr, re.MULTILINE)
    assert earlier.read_text() == "earlier"
    assert plt.imread(tmp_path / "sc_wasserstein_demo_2.png").std() > 0.1


def test_a_file_gets_the_result_of_the_bare_calls(adata):
    before = files()
    main(["in.h5ad", "out.h5ad"])
    assert {path.name for path in Path().iterdir()} == {"in.h5ad", "out.h5ad", "out.png"}
    assert before.items() <= files().items()
    with h5py.File("out.h5ad") as file:
        assert file["obsp/wsv"].compression == "gzip"
    written = ad.read_h5ad("out.h5ad")
    sw.tl.singular_vectors(adata)
    sw.tl.gene_modules(adata)
    np.testing.assert_allclose(written.obsp["wsv"], adata.obsp["wsv"], atol=1e-5)
    assert written.var["wsv_module"].cat.codes.tolist() == adata.var["wsv_module"].cat.codes.tolist()


@pytest.mark.filterwarnings("default::sc_wasserstein.DataWarning")
def test_too_few_genes_for_modules_still_give_a_result(adata, capsys):
    adata[:, adata.var["marker_of"] == "none"][:, :4].copy().write_h5ad("few.h5ad")
    main(["few.h5ad", "out.h5ad"])
    assert "no modules" in capsys.readouterr().out
    assert ad.read_h5ad("out.h5ad").varp["wsv"].shape == (4, 4)


@pytest.mark.usefixtures("adata")
def test_batches_can_be_integrated():
    main(["in.h5ad", "out.h5ad", "--batch-key", "group"])
    assert set(ad.read_h5ad("out.h5ad").obs["wsv_batch"]) == {"g0", "g1"}


def test_every_batch_key_counts(adata):
    main(["in.h5ad", "out.h5ad", "--batch-key", "group", "--batch-key", "condition"])
    sw.tl.singular_vectors(adata, batch_key=["group", "condition"])
    np.testing.assert_allclose(ad.read_h5ad("out.h5ad").obsp["wsv"], adata.obsp["wsv"], atol=1e-5)


@pytest.mark.usefixtures("adata")
@pytest.mark.parametrize("moment", [(sw.tl, "gene_modules"), (Path, "replace")], ids=["computing", "writing"])
def test_ctrl_c_gives_one_line_and_leaves_no_file(moment, monkeypatch, capsys):
    before = files()
    monkeypatch.setattr(*moment, lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        main(["in.h5ad", "out.h5ad"])
    assert capsys.readouterr().err == "Interrupted.\n"
    assert files() == before


@pytest.mark.usefixtures("adata")
def test_output_has_the_access_of_any_file_in_its_folder(monkeypatch):
    # On Windows a file takes its access from the folder in which it is made, and keeps it when it moves.
    made_in, replace = [], Path.replace

    def watched(draft, path):
        made_in.append(draft.parent)
        replace(draft, path)

    monkeypatch.setattr(Path, "replace", watched)
    main(["in.h5ad", "out.h5ad"])
    assert made_in == [Path(), Path()]
    assert Path("out.h5ad").stat().st_mode == Path("in.h5ad").stat().st_mode


@pytest.mark.usefixtures("adata")
def test_a_disabled_compiler_is_named(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert "NUMBA_DISABLE_JIT" in refused("in.h5ad", "out.h5ad")


def test_units_and_symbols_can_be_stated(adata, capsys):
    adata.X, adata.var["symbol"] = np.log2(1 + adata.X.toarray()), adata.var_names.str.upper()
    adata.write_h5ad("in.h5ad")
    main(["in.h5ad", "out.h5ad", "--units", "log2", "--gene-symbols", "symbol"])
    assert re.search(r"M0 .*GENE\d", capsys.readouterr().out)
    adata.X *= 1000
    adata.write_h5ad("in.h5ad")
    assert "too large for logarithms to base 2" in refused("in.h5ad", "other.h5ad", "--units", "log2")


@pytest.mark.parametrize("options", [["--raw"], ["--layer", "counts"]])
def test_scaled_values_are_refused_with_options_that_work(adata, options):
    adata.raw, adata.layers["counts"] = adata.copy(), adata.X.copy()
    adata.X = adata.X.toarray() - 1
    adata.write_h5ad("in.h5ad")
    assert "--layer 'counts' or --raw" in refused("in.h5ad", "out.h5ad")
    main(["in.h5ad", "out.h5ad", *options])
    assert ad.read_h5ad("out.h5ad").uns["wsv"]["settings"]["read_as"] == "counts"


@pytest.mark.usefixtures("adata", "links")
@pytest.mark.parametrize(
    "output", ["in.h5ad", "sub/../in.h5ad", "here/in.h5ad", "soft.h5ad", "hard.h5ad", "x.h5ad"]
)
def test_the_input_is_never_overwritten(output):
    Path("sub").mkdir()
    Path("here").symlink_to(".")
    Path("soft.h5ad").symlink_to("in.h5ad")
    Path("x.png").symlink_to("in.h5ad")
    Path("hard.h5ad").hardlink_to("in.h5ad")
    assert "is the input" in refused("in.h5ad", output, "--overwrite")


@pytest.mark.usefixtures("adata")
@pytest.mark.parametrize("existing", ["out.h5ad", "out.png"])
def test_output_is_replaced_only_on_request(existing):
    Path(existing).write_text("earlier")
    assert f"{existing} exists" in refused("in.h5ad", "out.h5ad")
    main(["in.h5ad", "out.h5ad", "--overwrite"])
    assert Path(existing).read_bytes() != b"earlier"


@pytest.mark.usefixtures("adata")
@pytest.mark.parametrize(("full_at", "magic"), [("out.h5ad", b"\x89HDF"), ("out.png", b"\x89PNG")])
def test_a_full_disk_gives_one_line_and_leaves_earlier_output_whole(full_at, magic, monkeypatch):
    resource = pytest.importorskip("resource")
    limits, write = resource.getrlimit(resource.RLIMIT_FSIZE), Path.write_bytes

    def write_with_little_room(path, contents):
        room = 1000 if contents.startswith(magic) else limits[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            write(path, contents)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    Path("out.h5ad").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", write_with_little_room)
    assert f"Could not write {full_at}" in refused("in.h5ad", "out.h5ad", "--overwrite")
    assert {path.name for path in Path().iterdir()} == {"in.h5ad", "out.h5ad"}


@pytest.mark.usefixtures("adata")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.h5ad", "both an input and an output"),
        ("--raw", "both an input and an output"),
        ("missing.h5ad out.h5ad", "no file missing.h5ad"),
        ("text.h5ad out.h5ad", "cannot be read"),
        ("in.h5ad out.png", "must end in .h5ad"),
        ("in.h5ad missing/out.h5ad", "not a folder that you can write to"),
        ("in.h5ad folder.h5ad --overwrite", "is a folder"),
        ("in.h5ad out.h5ad --raw", "has no .raw"),
    ],
)
def test_mistakes_are_found_before_computing(arguments, message, monkeypatch):
    Path("text.h5ad").write_text("cell,gene\n")
    Path("folder.h5ad").mkdir()
    monkeypatch.delattr(sw.tl, "singular_vectors")
    assert message in refused(*arguments.split())
