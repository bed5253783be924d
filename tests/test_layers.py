import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import psistar

SOURCE = Path(psistar.__file__).parent


DEEP = ["core", "envs", "policies", "data", "rewards learners supervised", "evaluation", "training"]
"""Each folder may import those before it, and none beside it."""


def imports(path):
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {f"{n.module}.{a.name}" for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names}


def imported_by(package):
    found = {name for path in (SOURCE / package).rglob("*.py") for name in imports(path)}
    assert found
    return found


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("demos", ("psistar.app", "psistar.deep", "psistar.tabular", "jax")),
        ("tabular", ("psistar.app", "psistar.deep", "jax")),
        ("deep", ("psistar.app", "psistar.tabular")),
    ],
)
def test_imports_run_one_way(package, forbidden):
    assert [name for name in imported_by(package) if name.startswith(forbidden)] == []


def test_the_folders_of_deep_have_one_order():
    level = {folder: place for place, folders in enumerate(DEEP) for folder in folders.split()}
    assert {path.parent.name for path in SOURCE.glob("deep/*/*.py")} == set(level)
    for folder in level:
        used = {name.split(".")[2] for name in imported_by(f"deep/{folder}") if "psistar.deep." in name}
        assert [other for other in used - {folder} if level[other] >= level[folder]] == []


def test_nothing_imports_the_commands_and_no_modules_form_a_circle():
    paths = {".".join(p.relative_to(SOURCE.parent).with_suffix("").parts): p for p in SOURCE.rglob("*.py")}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        for module, path in paths.items()
    }
    users = [module for module, used in graph.items() if any("psistar.app.cli" in name for name in used)]
    assert all(module.startswith(("psistar.app.cli", "psistar.__main__")) for module in users)
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(words):
    script = f"import sys, psistar.app.cli as c; sys.modules['numpy'] = None; c.main({words})"
    assert b"train" in subprocess.check_output([sys.executable, "-c", script])


def test_every_public_name_resolves():
    assert all(getattr(psistar, name) for name in psistar.__all__)
