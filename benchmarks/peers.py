"""Peers are no dependency of psistar: each one is measured in a virtual environment of its own."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

REQUIREMENTS = {
    "econirl": ["econirl==0.1.1"],
    "imitation": ["imitation==1.0.1", "torch==2.13.0", "mujoco", "imageio"],
    "lerobot": ["lerobot[pusht]==0.4.4"],
}
PYTHON = os.environ.get("PEER_PYTHON", "python3.11")
"""The peers pin libraries that have no build for psistar's Python."""
SCRIPTS = Path(__file__).parent / "peer_scripts"


def peer_python(name: str, folder: Path) -> Path:
    """The Python of a peer's environment under `folder`, which is installed from PyPI on first use."""
    home = folder / name
    python = home / "bin" / "python"
    installed = home / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([PYTHON, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        installed.write_text(wanted)
    return python


def run_peer(name: str, folder: Path, script: str, *arguments: object) -> Any:
    """Run one of `peer_scripts/` in a peer's environment, and return the JSON on its last line of output."""
    command = [peer_python(name, folder), SCRIPTS / script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
