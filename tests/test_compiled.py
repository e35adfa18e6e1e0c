"""Compiled code is never stale, and right for registers of either width."""

import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import sc_wasserstein as sw

PACKAGE = Path(sw.__file__).parent
CALLER = """
from sc_wasserstein._compiled import compiled
from callee import answer

@compiled()
def ask():
    return answer()
"""
CALLEE = """
from sc_wasserstein._compiled import compiled

@compiled()
def answer():
    return {}
"""


def test_the_cache_serves_until_a_callee_in_another_file_changes(tmp_path, monkeypatch):
    def ask_afresh():
        """The answer that a new process would give, and whether it came from the cache."""
        sw._compiled._digest.cache_clear()
        importlib.invalidate_caches()
        ask = importlib.import_module("caller").ask
        found = ask(), bool(ask.stats.cache_hits)
        del sys.modules["caller"], sys.modules["callee"]
        return found

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert [ask_afresh(), ask_afresh()] == [(1, False), (1, True)]
    (tmp_path / "callee.py").write_text(CALLEE.format(20))
    assert ask_afresh() == (20, False)


def test_compiled_code_uses_no_file_that_its_cache_does_not_watch():
    checked = 0
    for file in PACKAGE.rglob("*.py"):
        tree = ast.parse(file.read_bytes())
        imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.level]
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            decorators = " ".join(map(ast.unparse, function.decorator_list))
            if "compiled(" in decorators:  # which watches the folder, where Numba watches the file
                unwatched = [node for node in imports if node.level > 1 or "." in node.module]
            elif "cache=True" in decorators:
                unwatched = imports
            else:
                continue
            foreign = {alias.asname or alias.name for node in unwatched for alias in node.names}
            used = {getattr(node, "id", None) for line in function.body for node in ast.walk(line)}
            assert not used & foreign, f"{function.name} in {file.name}"
            checked += 1
    assert checked > 20


@pytest.mark.parametrize("method", sw.transport.METHODS)
def test_a_disabled_compiler_is_named(method, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        sw.transport.pairwise(np.eye(2), 1 - np.eye(2), method=method, epsilon=1)


@pytest.mark.skipif(not sw.transport._lanes.HAS_WIDE_REGISTERS, reason="this process has the narrow ones")
def test_the_low_rank_kernel_is_right_without_avx512():
    tests = Path(__file__).with_name("transport") / "test_low_rank.py"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        f"{tests}::test_a_tile_gives_the_divergences",
    ]
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    run = subprocess.run(command, env=os.environ | avx2, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
