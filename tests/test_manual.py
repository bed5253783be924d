"""The manual's examples run, page by page, in a folder with the files that they name.

`python` blocks run, and so do the `psistar` lines of `sh` blocks, but all training gets a tiny budget
and no warm start.
Blocks marked `console`, `bash` or `py` need a cluster, outside data or many minutes.
"""

import functools
import re
import shlex
import shutil
import sys
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

import psistar as ps
from psistar.app.cli import COMMANDS, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
MY_MODULE = """
import gymnasium

gymnasium.register("MyTask-v0", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=20)
controller = lambda observation: -observation[2:]
"""
QUICKER = {
    "train": ["--steps=100", "--no-cloning", "--overwrite"],
    "expert": ["--steps=100"],
    "resume": ["--steps=120"],
    "eval": ["--episodes=1"],
    "report": ["--no-animation"],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    home = tmp_path_factory.mktemp("reader")
    (home / "demos.npz").write_bytes((resources.files("psistar.app") / "hopper.npz").read_bytes())
    (home / "my_module.py").write_text(MY_MODULE)
    swings = ps.record(lambda observation: -observation[2:], "Pendulum-v1", 2)
    ps.save_demos(swings, home / "swings.npz")
    np.savetxt(home / "states.txt", swings.observations)
    np.savetxt(home / "actions.txt", swings.actions)
    np.savetxt(
        home / "log.csv",
        np.c_[swings.observations, swings.actions],
        "%f",
        ",",
        header="x,y,v,force",
        comments="",
    )
    for name in ("hop", "hop-2"):
        ps.imitate(home / "demos.npz", "Hopper-v5", steps=100, cloning=False, out=home / "runs" / name)
    return home


def carry_out(language, text):
    if language == "python":
        exec(text, {})
    elif language == "toml":  # one quick run of it
        Path("sweep.toml").write_text(re.sub(r"\[.*, (.*)\]", r"\1", text) + "steps = 100\nno_cloning = true")
    else:
        for command in re.findall(r"^psistar .*", text, re.MULTILINE):
            words = shlex.split(command, comments=True)[1:]
            main([*words, *QUICKER.get(words[0], [])])


@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(ps, "imitate", functools.partial(ps.imitate, steps=100, cloning=False))
    for block in BLOCK.findall(page.read_text()):
        carry_out(*block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in (*COMMANDS, *ps.__all__) if not re.search(rf"`{name}\b", reference)] == []
