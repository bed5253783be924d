import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
GOOD_RETURN = {"by_hand": 400, "own_adversary": -300, "own_network": -300}
"""CartPole pays at most 500. On Pendulum the expert gets about −120, and a random policy −1,200."""


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_learns_to_balance(path):
    assert runpy.run_path(str(path))["result"].mean > GOOD_RETURN[path.stem]
