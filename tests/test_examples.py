import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
GOOD_RETURN = {"by_hand": 400, "own_adversary": -300, "own_network": -300, "own_learner": -150}
"""CartPole pays at most 500. Random actions get −1,200 on Pendulum, and −500 on Acrobot."""


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_learns_its_task(path):
    assert runpy.run_path(str(path))["result"].mean > GOOD_RETURN[path.stem]
