import ast
import subprocess
import sys
from pathlib import Path

import pytest

import psistar

SOURCE = Path(psistar.__file__).parent


def imported_by(package):
    nodes = [
        node for path in (SOURCE / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {
        f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names
    }


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("demos", ("psistar.app", "psistar.deep", "psistar.tabular", "jax")),
        ("tabular", ("psistar.app", "psistar.deep", "jax")),
        ("deep", ("psistar.app", "psistar.tabular")),
        ("deep/learners", ("psistar.deep.adversaries",)),
        ("deep/adversaries", ("psistar.deep.learners",)),
    ],
)
def test_imports_run_one_way(package, forbidden):
    imported = imported_by(package)
    assert imported
    assert [name for name in imported if name.startswith(forbidden)] == []


def test_help_imports_nothing_heavy():
    script = "import sys, psistar.app.cli as c; c.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert b"train" in subprocess.check_output([sys.executable, "-c", script])


def test_every_public_name_resolves():
    assert all(getattr(psistar, name) for name in psistar.__all__)
