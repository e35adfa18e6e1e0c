"""The rules that keep the layers apart and the public functions alike."""

import ast
import inspect
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sc_wasserstein as sw

PACKAGE = Path(sw.__file__).parent
FACE = {"tl", "pl", "get", "datasets", "_read", "_store", "__main__", "__init__"}
# The private modules at the root lie beneath all of these.
HEIGHT = dict.fromkeys(FACE, 5) | {"samples": 4, "metric": 3, "trends": 3, "matching": 2, "transport": 1}
PARTS = sorted(path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or any(path.glob("*.py")))
PUBLIC = {
    f"{namespace}.{name}": function
    for namespace in ("tl", "pl", "get")
    for name, function in inspect.getmembers(getattr(sw, namespace), inspect.isfunction)
    if not name.startswith("_")
}


def imports(part, *packages):
    """Yield the file and dotted path of each import from `packages`, lazy and typing-only ones too."""
    for file in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        here = file.relative_to(PACKAGE.parent)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                prefix = []
            elif isinstance(node, ast.ImportFrom):
                prefix = [resolve_name("." * node.level + (node.module or ""), ".".join(here.parent.parts))]
            else:
                continue
            paths = (".".join([*prefix, alias.name]).split(".") for alias in node.names)
            yield from ((here, path) for path in paths if path[0] in packages)


def test_every_public_part_has_a_layer():
    assert {part for part in PARTS if not part.startswith("_")} <= HEIGHT.keys()


@pytest.mark.parametrize("part", [part for part in PARTS if part not in FACE])
def test_imports_point_down(part):
    height = HEIGHT.get(part, 0)
    allowed = {part} | {other for other in PARTS if HEIGHT.get(other, 0) < max(height, 1)}
    for file, path in imports(part, "sc_wasserstein"):
        assert allowed.intersection(path[1:2]), f"{file} imports {'.'.join(path)}"


@pytest.mark.parametrize("part", ["metric", "matching", "trends"])
def test_the_folders_of_a_layer_do_not_import_each_other_in_a_circle(part):
    needs = defaultdict(set)
    for file, path in imports(part, "sc_wasserstein"):
        if path[1] == part and path[2] != (own := Path(file.parts[2]).stem):
            needs[own].add(path[2])
    assert len(list(TopologicalSorter(needs).static_order())) > 1


@pytest.mark.parametrize("part", [part for part in PARTS if part not in FACE])
def test_only_the_face_knows_anndata(part):
    assert list(imports(part, "anndata", "scanpy")) == []


@pytest.mark.parametrize("part", sorted(FACE))
def test_no_private_import_from_scanpy_or_anndata(part):
    for file, path in imports(part, "anndata", "scanpy"):
        assert not any(name.startswith("_") for name in path), f"{file} imports {'.'.join(path)}"


@pytest.mark.parametrize("name", PUBLIC)
def test_public_functions_are_exported_and_documented(name):
    namespace, _, short = name.partition(".")
    assert short in getattr(sw, namespace).__all__
    docstring = inspect.getdoc(PUBLIC[name])
    assert docstring
    # NumPy style: a parameter heads an unindented line, alone or in a list.
    headings = {
        word.strip("*") for line in docstring.splitlines() for word in line.split(" :")[0].split(", ")
    }
    assert inspect.signature(PUBLIC[name]).parameters.keys() <= headings


@pytest.mark.parametrize("name", PUBLIC)
def test_public_functions_take_the_data_first_and_then_keywords(name):
    first, *rest = inspect.signature(PUBLIC[name]).parameters.values()
    assert "AnnData" in str(first.annotation) or "DataFrame" in str(first.annotation)
    positional = [other.name for other in rest if other.kind < other.KEYWORD_ONLY]
    # A plot or a query may be about one thing, such as a gene.
    assert len(positional) <= (0 if name.startswith("tl.") else 1), f"{positional} should be keyword-only"


def test_slow_libraries_are_imported_only_when_needed():
    script = (
        "import sys, scanpy; old = set(sys.modules); import sc_wasserstein; print(*set(sys.modules) - old)"
    )
    added = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "sc_wasserstein" in added
    assert not {"ot", "umap", "pynndescent", "pooch", "distributed"}.intersection(added)
