"""One spec serves Python, the command and sweeps, and each default is resolved once."""

import dataclasses
from pathlib import Path

import numpy as np
import probes
import pytest

import psistar as ps
from psistar.app.cli import train
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.settings import Stored
from psistar.app.sweep.grid import cells
from psistar.deep.core.settings import Auto, Context
from psistar.deep.rewards.discriminator import gradient_penalty
from psistar.deep.training.presets import PARTS

ENV = "probes:Corridor-v0"


@pytest.fixture(scope="module")
def demos():
    return probes.corridor_demos(episodes=2)


def test_python_the_command_and_a_sweep_make_the_same_spec():
    flags = (
        "--env A-v0 --env-kwargs g=2 --stride 3 --steps 9 --no-cloning --sac.discount 0.5 --gail.no-absorbing"
    )
    common = {"env": "A-v0", "env_kwargs": {"g": 2}, "stride": 3, "steps": 9}
    parts = {"method": ps.GAIL(absorbing=False), "learner": ps.SAC(discount=0.5), "cloning": False}
    grid = common | {"demos": "d", "no_cloning": True, "sac.discount": 0.5, "gail.absorbing": False}
    from_python = ps.RunSpec(demos="d").updated(common | parts).chosen()
    assert train.read(["d", "--out", "o", *flags.split()])[1].chosen() == from_python
    assert cells(grid, Path())[0].spec.chosen() == from_python


def test_a_stored_run_gives_back_its_resolved_spec(demos, tmp_path):
    options = {"stride": 2, "steps": 1, "seed": 3, "learner": "ppo", "method": "airl", "cloning": False}
    ps.imitate(demos, ENV, out=tmp_path, **options)
    stored = Stored(RunFolder(tmp_path)).spec(ps.RunSpec())
    assert dataclasses.replace(stored, demos=demos, cloning=False) == ps.prepare(demos, ENV, **options).spec
    assert stored.learner.entropy_weight > 0  # AIRL never runs without entropy


@pytest.mark.parametrize("name", sorted(PARTS.keys() - {"expert"}))
@pytest.mark.parametrize("context", [Context(), Context(actions=17, task_reward=True, cloned=False)])
def test_no_default_is_left_unresolved(name, context):
    assert not any(isinstance(value, Auto) for value in vars(PARTS[name]().resolved(context)).values())


def test_a_flag_at_its_usual_value_is_not_adapted():
    wide = Context(columns=512, gait=True)

    def rate(*flags):
        spec = train.read(["d", "--out", "o", *flags])[1].chosen()
        return spec.resolved(wide).learner.learning_rate

    assert (rate(), rate("--sac.learning-rate", "0.001")) == (0.00025, 0.001)
    assert ps.SAC(learning_rate=None).resolved(wide).learning_rate == 0.00025


@pytest.mark.parametrize("gait", [False, True])
def test_more_actions_add_neither_to_a_clones_noise_nor_to_its_entropy_bonus(gait):
    few, many = (ps.SAC().resolved(Context(actions=n, gait=gait)) for n in (16, 400))
    assert 16 * few.most_std**2 == pytest.approx(400 * many.most_std**2)
    assert 16 * few.entropy_weight == pytest.approx(400 * many.entropy_weight)
    assert many.initial_std == many.most_std


def test_repeating_a_gaits_columns_leaves_the_penalty_on_the_same_reward_as_it_was():
    """With each column four times over, a quarter of each slope gives the same logits."""
    slopes = np.full((1, 50), 0.3)
    once, repeated = (
        ps.GAIL().resolved(Context(columns=each.size, gait=True)).gradient_penalty * gradient_penalty(each)
        for each in (slopes, np.tile(slopes, 4) / 4)
    )
    assert once == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("options", "from_scratch"),
    [
        ({}, False),
        ({"cloning": False}, True),
        ({"state_only": True}, True),
        ({"cloning": False, "method": "fem"}, False),
    ],
)
def test_only_gail_with_no_clone_to_start_from_gets_the_defaults_for_finding_a_gait(
    demos, options, from_scratch
):
    assert (ps.prepare(demos, ENV, steps=1, **options).spec.learner.expert_share > 0) == from_scratch


@pytest.mark.parametrize(("columns", "actions", "weight"), [(8, 2, 2), (800, 200, 2), (2, 8, 1)])
def test_an_action_weighs_as_much_as_a_state_however_wide_they_are(columns, actions, weight):
    context = Context(actions, columns=columns, gait=True, cloned=False)
    assert ps.SAC().resolved(context).action_weight == ps.GAIL().resolved(context).action_weight == weight


def test_airl_too_updates_less_often_where_steps_are_cheap():
    assert ps.AIRL().resolved(Context(cheap_steps=True)).update_every == 512


@pytest.mark.parametrize("name", ["sac", "ppo"])
def test_an_expert_gets_the_same_learner_by_name_and_by_its_settings(name):
    by_name, by_settings, changed = (
        ps.train_expert(ENV, learner=learner, steps=1).settings["learner"]["settings"]
        for learner in (name, PARTS[name](), PARTS[name](initial_std=0.5))
    )
    assert by_name == by_settings == changed | {"initial_std": 1.0} != changed


@dataclasses.dataclass(frozen=True)
class Generous(ps.AIRL):
    bonus: float = 0.0


def test_a_subclass_of_airl_has_settings_of_its_own_and_a_reward_that_loads(demos, tmp_path):
    method = Generous(hidden=(5,), action_reward=True)
    run = ps.imitate(demos, ENV, method=method, cloning=False, steps=1, out=tmp_path)
    assert run.settings["method"]["settings"]["bonus"] == 0
    pair = np.float32([[0.1], [0.7]]), np.float32([[1], [-1]])
    for loaded in (ps.load_reward(tmp_path), ps.load_run(tmp_path).reward):
        np.testing.assert_array_equal(loaded(*pair), run.reward(*pair))
    with pytest.raises(ps.InputError, match="learning_rate must be above 0"):
        Generous(learning_rate=0)


def test_a_plain_adversary_may_declare_what_it_needs(demos):
    class Plain:
        init = update = reward = None
        needs_successors = True

    with pytest.raises(ps.InputError, match="Plain needs each step's next observation"):
        ps.prepare(ps.Demos(demos.observations, demos.actions), ENV, method=Plain())
    with pytest.raises(ps.InputError, match="lacks init"):
        ps.prepare(demos, ENV, method=object())
