"""Cloning, alone or as the warm start, is shown, saved and interrupted like any other training."""

import signal

import killing
import probes
import pytest

import psistar as ps
from psistar.app.runs import progress
from psistar.deep.training import plain_cloning

pytestmark = pytest.mark.xdist_group("cloning runs")

SMALL = {"hidden": (4,)}
RECIPES = {
    "alone": {"method": ps.BC(updates=600, teacher=False, **SMALL)},
    "warm start": {"cloning": ps.Cloning(updates=600, teacher=False), "learner": ps.SAC(**SMALL)},
}


def train(recipe, out, **options):
    return ps.imitate(probes.corridor_demos(), "probes:Corridor-v0", out=out, **RECIPES[recipe] | options)


@pytest.mark.parametrize("epoch", [3, 7], ids=["before annealing", "while annealing"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_ctrl_c_ends_it_with_the_epoch_and_it_resumes_to_the_same_end(recipe, epoch, tmp_path, monkeypatch):
    begun, real = [], plain_cloning.cloning_epoch

    def counted(*given):
        begun.append(1)
        if len(begun) == epoch:
            signal.raise_signal(signal.SIGINT)
        return real(*given)

    monkeypatch.setattr(plain_cloning, "cloning_epoch", counted)
    with pytest.raises(ps.Interrupted) as interruption:
        train(recipe, tmp_path / "stopped", steps=130)
    assert len(begun) == epoch
    assert ps.load_policy(tmp_path / "stopped")([0.1]) == interruption.value.run.policy([0.1])
    ps.resume(tmp_path / "stopped")
    epochs = len(begun)
    train(recipe, tmp_path / "calm", steps=130)
    assert len(begun) == 2 * epochs  # none was done twice
    assert killing.contents(tmp_path / "stopped") == killing.contents(tmp_path / "calm")


def test_a_clone_that_ran_out_of_time_says_so_and_goes_on_with_more(tmp_path):
    assert train("alone", tmp_path, seconds=0.01).outcome.stopped == "seconds"
    assert ps.resume(tmp_path, steps=130).outcome.stopped == "cloned"
    assert ps.load_policy(tmp_path)([0.1]) == train("alone", None, steps=130).policy([0.1])


def test_the_progress_line_shows_the_loss():
    training = ps.prepare(probes.corridor_demos(), **RECIPES["alone"])
    next(iter(training))
    assert f"cloning loss {training.recent[-1]['cloning_loss']:.3g}" in progress._line(training, 0)
