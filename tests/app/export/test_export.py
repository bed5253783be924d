import dataclasses
import json
import shutil
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from builders import save_policy
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import psistar as ps
from psistar import Architecture, Policy
from psistar.app.cli import main
from psistar.deep.policies.scaling import fit_action_scaler, fit_normalizer
from psistar.demos import leaves

VECTOR = spaces.Box(-3, 5, (4,))
TORQUE = spaces.Box(-2, 2, (2,))


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


OBSERVATIONS = {
    "vector": VECTOR,
    "float64": spaces.Box(-np.inf, np.inf, (3,), np.float64),
    "float16": spaces.Box(-1, 1, (3,), np.float16),
    "scalar": spaces.Box(0, 1, ()),
    "matrix": spaces.Box(-1, 1, (2, 3, 2)),
    "int16": spaces.Box(-300, 300, (3,), np.int16),
    "bool": spaces.Box(0, 1, (5,), np.bool_),
    "bytes": image(6),
    "discrete": spaces.Discrete(5, start=-2),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 7]]),
    "multi-binary": spaces.MultiBinary((2, 3)),
    "tuple": spaces.Tuple([VECTOR, spaces.Discrete(3), spaces.Tuple([spaces.MultiBinary(2)])]),
    "dict": spaces.Dict(arm=spaces.Dict(q=VECTOR, grip=spaces.Discrete(2)), camera=image(32, 48, 3)),
    "odd image": image(21, 35, 3),
    "channels first": image(3, 18, 27),
    "grey image": image(10, 9),
    "stacked images": image(2, 17, 12, 3),
    "two images": spaces.Dict(left=image(8, 8, 1), right=image(1, 9, 14)),
}
ACTIONS = {
    "uneven": spaces.Box(np.float32([-1, 10, 0.1]), np.float32([3, 500, 0.1])),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "one-sided": spaces.Box(0, np.inf, (2,)),
    "float64": spaces.Box(-0.1, 0.3, (2, 2), np.float64),
    "scalar": spaces.Box(-1, 1, ()),
    "whole": spaces.Box(-4, 9, (2,), np.int32),
    "discrete": spaces.Discrete(4, start=-1),
    "multi-discrete": spaces.MultiDiscrete([[3, 2], [2, 5]], start=[[1, 0], [-3, 10]]),
    "multi-binary": spaces.MultiBinary(3),
}


def draw(space, count, seed=0):
    batch = batch_space(space, count)
    batch.seed(seed)
    return batch.sample()


def random_policy(observed=VECTOR, acted=TORQUE, seen=None, **design):
    """A new policy is nearly constant, which would hide any fault, so its weights are drawn again."""
    rng = np.random.default_rng(0)
    normalizer = fit_normalizer(observed, leaves(draw(observed, 64, seed=1) if seen is None else seen))
    design = Architecture(**{"hidden": (16, 16), "activation": "relu"} | design)
    policy = Policy.create(rng, normalizer, fit_action_scaler(acted, None), design)
    return policy.with_actor(scrambled(policy.actor))


def scrambled(tree):
    rng = np.random.default_rng(1)

    def redraw(leaf):
        scale = 1.3 / np.sqrt(len(leaf)) if leaf.ndim == 2 else 0.1
        return (scale * rng.standard_normal(leaf.shape)).astype(np.float32)

    return jax.tree.map(redraw, tree)


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_onnx(path, observations):
    feed = {
        name: leaf.astype(np.float32) if leaf.dtype.kind == "f" else leaf
        for name, leaf in leaves(observations).items()
    }
    return open_session(path).run(None, feed)[0]


def assert_same_actions(policy, path, observations):
    got, wanted = run_onnx(path, observations), policy(observations)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
    assert len(got) == 1 or len(np.unique(got, axis=0)) > 1
    return got


@pytest.mark.parametrize("space", OBSERVATIONS.values(), ids=OBSERVATIONS)
def test_every_kind_of_observation_at_any_batch_size(space, tmp_path):
    policy = random_policy(space, squashed=True)
    path = ps.export_onnx(policy, tmp_path / "policy.onnx")
    for count in (1, 37):
        assert_same_actions(policy, path, draw(space, count))


@pytest.mark.parametrize(("squashed", "activation"), [(True, "relu"), (False, "tanh")])
@pytest.mark.parametrize("space", ACTIONS.values(), ids=ACTIONS)
def test_every_kind_of_action_stays_in_its_space(space, squashed, activation, tmp_path):
    policy = random_policy(VECTOR, space, squashed=squashed, activation=activation)
    path = ps.export_onnx(policy, tmp_path / "policy.onnx")
    usual = draw(VECTOR, 100)
    actions = assert_same_actions(policy, path, np.concatenate([usual, 1e6 * usual]))
    assert all(space.contains(np.asarray(action)) for action in actions)


def test_actions_reach_their_bounds_and_no_further(tmp_path):
    path = ps.export_onnx(random_policy(), tmp_path / "policy.onnx")
    actions = run_onnx(path, 100 * draw(VECTOR, 500))
    assert (actions.min(), actions.max()) == (-2, 2)


def test_the_normaliser_is_inside(tmp_path):
    standard = np.random.default_rng(0).standard_normal((200, 4)) * [1, 1, 1, 0]
    raw = standard * [1e-6, 1, 1e6, 1] + [0, -40, 3e6, 7]
    space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    policy = random_policy(space, seen=raw)
    actions = assert_same_actions(policy, ps.export_onnx(policy, tmp_path / "raw.onnx"), raw)
    # The same weights behind another normaliser act alike on the same states in other units.
    np.testing.assert_allclose(actions, random_policy(space, seen=standard)(standard), atol=1e-3)


def test_a_network_with_layer_norm(tmp_path):
    policy = random_policy()
    network = Architecture((8,), "relu").build(np.random.default_rng(0), ((4,),), 2, layer_norm=True)
    policy = policy.with_actor(dataclasses.replace(policy.actor, network=scrambled(network)))
    assert_same_actions(policy, ps.export_onnx(policy, tmp_path / "policy.onnx"), draw(VECTOR, 9))


def test_inputs_are_named_by_path_even_where_the_graph_would_use_that_name(tmp_path):
    space = spaces.Dict(action=TORQUE, t0=spaces.Discrete(3), arm=spaces.Dict(eye=image(8, 8, 3)))
    policy = random_policy(space)
    path = ps.export_onnx(policy, tmp_path / "policy.onnx")
    session = open_session(path)
    assert [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()] == [
        ("action", "tensor(float)", ["batch", 2]),
        ("arm/eye", "tensor(uint8)", ["batch", 8, 8, 3]),
        ("t0", "tensor(int64)", ["batch"]),
        ("next_action", "tensor(float)", ["batch", 2]),
    ]
    assert_same_actions(policy, path, draw(space, 5))


def test_the_file_is_plain_onnx_with_nothing_spare(tmp_path):
    policy = random_policy(squashed=True)
    model = onnx.load(ps.export_onnx(policy, tmp_path / "policy.onnx"))
    assert (model.ir_version, {each.domain: each.version for each in model.opset_import}) == (10, {"": 21})
    operators = [node.op_type for node in model.graph.node]
    assert operators.count("Tanh") == 1  # the spread's is not needed
    assert (operators.count("MatMul"), operators.count("If")) == (3, 0)
    assert json.loads(model.metadata_props[0].value)["action"]["shape"] == [2]


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "runs" / "stored_runs" / "format-3", tmp_path / "run"
    )
    save_policy(random_policy(), folder / "policy.safetensors")
    return folder


def test_the_command_exports_a_run_and_replaces_nothing_unasked(run, tmp_path, capsys):
    out = tmp_path / "policy.onnx"
    out.write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["export", str(run), "--out", str(out)])
    assert out.read_text() == "mine"
    (stale := tmp_path / "policy-episode.onnx").write_text("an earlier policy's")
    main(["export", str(run), "--out", str(out), "--overwrite"])
    assert not stale.exists()
    assert "observation: float32[batch, 4]" in capsys.readouterr().out
    assert_same_actions(ps.load_policy(run), out, draw(VECTOR, 6))


def test_bad_input_names_its_fix(run, tmp_path, monkeypatch):
    out = tmp_path / "policy.onnx"
    with pytest.raises(ps.InputError, match="does not exist"):
        ps.export_onnx(tmp_path / "nowhere", out)
    with pytest.raises(ps.InputError, match="is a folder"):
        ps.export_onnx(run, tmp_path, overwrite=True)
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    with pytest.raises(ps.InputError, match=r"psistar\[onnx\]"):
        ps.export_onnx(run, out)
    assert not out.exists()


def test_a_network_of_the_users_own_is_refused(run, tmp_path):
    class Linear(eqx.Module):
        weight: np.ndarray

    policy = random_policy(network=lambda rng, inputs, outputs: Linear(np.ones((inputs, outputs))))
    save_policy(policy, run / "policy.safetensors")
    for source in (policy, run, run / "policy.safetensors"):
        with pytest.raises(ps.InputError, match="only psistar's networks"):
            ps.export_onnx(source, tmp_path / "policy.onnx")
