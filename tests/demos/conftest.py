import numpy as np
import pytest

from psistar.demos import Demos


@pytest.fixture
def demos():
    """Episodes of 5, 3 and 4 steps that terminate, time out and break off. x = 100 * episode + step."""
    count = np.concatenate([100 * episode + np.arange(steps) for episode, steps in enumerate((5, 3, 4))])
    observations = np.stack([count, np.sin(count)], axis=1).astype(np.float32)
    following = np.stack([count + 1, np.sin(count + 1)], axis=1).astype(np.float32)
    return Demos(
        observations,
        actions=np.cos(count)[:, None].astype(np.float32),
        next_observations=following,
        rewards=np.ones(12),
        terminals=count == 4,
        timeouts=count == 102,
    )


@pytest.fixture
def text_file(tmp_path):
    def write(*lines, name="steps.csv", end="\n", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes((end.join(lines) + end).encode(encoding))
        return path

    return write
