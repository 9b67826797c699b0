"""The design rules that import-linter cannot express."""

import ast
import subprocess
import sys
from functools import cache

import pytest

from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from tests.support.paths import PROJECT_DIRECTORY

MAX_FILES_THAT_NAME_A_KIND = 3


@cache
def parse_source_files():
    paths = [path for package in ("engine", "macd_tui") for path in (PROJECT_DIRECTORY / package).rglob("*.py")]
    return {path.relative_to(PROJECT_DIRECTORY): ast.parse(path.read_bytes()) for path in paths}


@pytest.mark.parametrize(
    "kind", sorted({name for name, _ in [*AGENT_KINDS.list_builtins(), *STUDENT_KINDS.list_builtins()]})
)
def test_few_files_outside_its_package_spell_the_name_of_a_kind(kind):
    paths = [
        str(path)
        for path, tree in parse_source_files().items()
        if kind not in path.with_suffix("").parts
        and any(isinstance(node, ast.Constant) and node.value == kind for node in ast.walk(tree))
    ]
    assert 0 < len(paths) <= MAX_FILES_THAT_NAME_A_KIND, paths


def test_no_private_name_is_imported():
    imports = [
        f"{path}: {node.module}.{alias.name}"
        for path, tree in parse_source_files().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if any(part.startswith("_") and not part.endswith("__") for part in (*node.module.split("."), alias.name))
    ]
    assert imports == []


@pytest.mark.parametrize(
    ("statement", "heavy_modules"),
    [
        ("import engine", ["torch", "numpy", "pydantic", "sqlalchemy"]),
        ("import engine.runner.worker", ["torch", "numpy", "pydantic", "sqlalchemy"]),
        ("import engine.runner.controller, macd_tui.app", ["torch"]),
        ("from engine.config.kinds import *; [*AGENT_KINDS.values(), *STUDENT_KINDS.values()]", ["torch", "numpy"]),
    ],
)
def test_startup_imports_no_heavy_library(statement, heavy_modules):
    script = f"{statement}; import sys; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert set(heavy_modules).isdisjoint(imported)
