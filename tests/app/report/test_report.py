import base64
import ctypes.util
import io
import json
import math
import os
import re
import shutil
import sys
import threading
from html.parser import HTMLParser
from pathlib import Path

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
from builders import save_policy
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from PIL import Image

import psistar as ps
from psistar import Architecture, Policy
from psistar.app.cli import main
from psistar.app.report import animation as film
from psistar.app.report import camera, curves
from psistar.app.report.formatting import setting
from psistar.app.report.health import readings
from psistar.app.report.occupancy import occupancy, principal_plane
from psistar.app.report.runs import group_runs, read_runs
from psistar.app.runs.outcome import Outcome
from psistar.deep.policies.scaling import fit_action_scaler, fit_normalizer
from psistar.demos import leaves

TASK = "MountainCar-v0"
GAIL = {
    "method": {"name": "gail", "settings": {"learning_rate": 0.001}},
    "learner": {"name": "sac", "settings": {"discount": 0.98}},
    "cloning": {"name": "cloning", "settings": {}},
}


class Page(HTMLParser):
    """What a browser would make of the file."""

    def __init__(self, path):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.tags, self._words = [], []
        self.feed(self.source)
        self.text = " ".join(" ".join(self._words).split())
        self.images = {found["alt"]: found["src"] for tag, found in self.tags if tag == "img"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._words.append(data)


def decoded(source):
    return base64.b64decode(source.partition(",")[2])


def page_of(*runs, **options):
    return Page(ps.report(runs, **{"animation": False} | options))


@pytest.fixture(scope="module")
def demos():
    return ps.record(lambda observation: 2 * int(observation[1] >= 0), TASK, episodes=4)


@pytest.fixture(scope="module")
def cloned(demos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "cloned"
    ps.save_demos(demos, source := folder.parent / "drives.npz")
    return ps.imitate(source, TASK, method=ps.BC(updates=400), out=folder, progress=False)


@pytest.fixture
def variant(cloned, tmp_path, monkeypatch):
    """Copies of the real run, with other settings, results or metrics."""
    monkeypatch.chdir(tmp_path)

    def copy(name, rows=None, result=None, about=None, **settings):
        folder = Path(shutil.copytree(cloned.path, tmp_path / name))
        settings = cloned.settings | {"demos": cloned.settings["demos"] | (about or {})} | settings
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "result.json").write_text(json.dumps(vars(cloned.outcome) | (result or {})))
        if rows is not None:
            (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder

    return copy


def checks(**metrics):
    rows = zip(*metrics.values(), strict=True)
    return [{"steps": 1000 * (i + 1), **dict(zip(metrics, row, strict=True))} for i, row in enumerate(rows)]


def test_a_real_run_gives_one_self_contained_page(cloned):
    path = ps.report(cloned)
    page = Page(path)
    assert path == cloned.path / "report.html"
    assert cloned.outcome.verdict.replace("`", " ")[:60] in page.text
    assert "By the task's own measure, which played no part" in page.text
    assert "Behaviour cloning fits the demonstrated actions" in page.text
    assert "updates 400" in page.text
    assert page.images["Expert's occupancy"] != page.images["Learner's occupancy"]
    animation = Image.open(io.BytesIO(decoded(page.images["An animation of the policy"])))
    assert animation.n_frames > 30

    links = [value for _, found in page.tags for key, value in found.items() if key in ("src", "href")]
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"<script|url\(|@import", page.source)
    assert "drives.npz" in page.text
    assert cloned.path.parent.name not in page.source


def test_curves_and_health_of_an_adversarial_run(variant):
    rows = checks(
        distance=[2.0, 0.3, 0.0],
        task_return=[-200, None, -110],
        discriminator_loss=[None, 0.9, 1.0],
        expert_accuracy=[None, 0.8, 0.7],
        cloning_loss=[0, 0, 0],
    )
    with matplotlib.rc_context({"text.usetex": True}):  # the user's own style is not ours
        page = page_of(variant("gail", rows, **GAIL))
        assert matplotlib.rcParams["text.usetex"]
    assert b">close<" in decoded(page.images["Occupancy distance"])
    assert b">demonstrations<" in decoded(page.images["Task return"])
    assert b">log 4<" in decoded(page.images["Discriminator loss"])
    assert "Healthy Its loss was lately 0.95" in page.text
    assert "Cloning loss" not in page.images


@pytest.mark.parametrize(
    ("metrics", "match", "headline"),
    [
        ({"discriminator_loss": [0.1, math.log(4)] + [math.log(4)] * 2}, "close", "Fooled"),
        ({"discriminator_loss": [math.log(4)]}, "poor", "Too weak"),
        ({"discriminator_loss": [0.9]}, "poor", "Healthy"),
        ({"discriminator_loss": [0.05]}, "poor", "Overpowering"),
        ({"discriminator_loss": [0.05]}, "close", "Winning, but harmless"),
        ({"discriminator_loss": [3.0]}, "close", "Unstable"),
        ({"feature_gap": [0.4]}, "close", "No discriminator"),
        ({"distance": [0.0]}, "close", "Never trained"),
    ],
)
def test_the_reading_of_the_discriminator(variant, metrics, match, headline):
    [(reading, _)] = readings(read_runs([variant("run", checks(**metrics), {"match": match}, **GAIL)]))
    assert reading.headline == headline
    for method, name in re.findall(r"--(\w+)\.([\w-]+)", reading.text):  # advice names only real flags
        assert hasattr(getattr(ps, method.upper()), name.replace("-", "_"))


def test_a_sick_seed_is_not_averaged_away(variant):
    runs = [
        variant(f"s{seed}", checks(discriminator_loss=[loss]), {"match": "poor"}, seed=seed, **GAIL)
        for seed, loss in enumerate([0.9, 0.1, 1.0])
    ]
    found = [(reading.headline, whose) for reading, whose in readings(read_runs(runs))]
    assert found == [("Healthy", "s0, s2"), ("Overpowering", "s1")]


def test_a_band_spans_the_seeds_and_holds_one_that_has_ended():
    steps, mean, low, high = curves.band([np.array([[0, 10], [0, 4]]), np.array([[0, 5, 20], [2, 6, 0]])])
    assert steps.tolist() == [0, 5, 10, 20]
    assert (low.tolist(), mean.tolist(), high.tolist()) == ([0, 2, 4, 0], [1, 4, 4, 2], [2, 6, 4, 4])


def test_only_runs_that_differ_in_nothing_but_the_seed_are_grouped(variant):
    faster = GAIL | {"method": {"name": "gail", "settings": {"learning_rate": 0.01}}}
    runs = [
        variant("a/run", result={"distance": 0.3}, seed=0, **GAIL),
        variant("fast", **faster),
        variant("b/run", result={"distance": 0.1}, seed=1, **GAIL),
        variant("c/run", result={"distance": 0.2}, seed=2, **GAIL),
        variant("bc"),
        variant("other", about={"sha256": "0", "file_sha256": "0"}, seed=1),
    ]
    groups = group_runs(read_runs([*runs, runs[0]]))
    assert [(group.label, [run.name for run in group.runs]) for group in groups] == [
        ("GAIL with SAC, gail.learning_rate=0.001", ["a/run", "b/run", "c/run"]),
        ("GAIL with SAC, gail.learning_rate=0.01", ["fast"]),
        ("Behaviour cloning (bc)", ["bc"]),
        ("Behaviour cloning (other)", ["other"]),
    ]
    assert groups[0].typical.name == "c/run"


def test_seeds_that_thinned_the_demonstrations_at_other_offsets_are_still_grouped(variant, demos):
    runs = []
    for seed, stride in enumerate([20, 20, 21]):
        thinned = demos.thin(stride=stride, seed=seed)
        runs.append(variant(f"s{seed}", about={"sha256": thinned.digest(), "rows": len(thinned)}, seed=seed))
        ps.save_demos(thinned, runs[-1] / "demos.npz", overwrite=True)
    assert [len(group.runs) for group in group_runs(read_runs(runs))] == [2, 1]


def test_the_command_overlays_runs_and_keeps_tasks_apart(variant, capsys):
    runs = [
        *(
            variant(f"s{k}", checks(distance=[1, k]), {"match": match, "distance": k}, seed=k, **GAIL)
            for k, match in enumerate(["close", "poor"])
        ),
        variant(
            "rl",
            checks(task_return=[1, 2]),
            {"match": None, "distance": None},
            demos=None,
            env="Other-v0",
            reward="/a/b",
        ),
    ]
    (runs[2] / "demos.npz").unlink()
    main(["report", *map(str, runs), "--no-animation"])
    page = Page("report.html")
    assert "report.html" in capsys.readouterr().out
    assert "1 close match, 1 poor match, 1 trained on a reward" in page.text
    assert "GAIL with SAC (2 seeds)" in page.text
    assert "env MountainCar-v0 Other-v0" in page.text
    assert "This run had no expert" in page.text
    assert {"Occupancy distance", "Learned return"} <= set(page.images)
    assert "Task return" not in page.images


def test_only_an_earlier_report_of_the_same_runs_is_replaced_unasked(variant):
    a, b, c = (variant(name, seed=seed) for seed, name in enumerate("abc"))
    for run in (a, b, c):
        (run / "demos.npz").unlink()  # nothing to draw, which is quicker
    here = Path("report.html")
    here.write_text("my thesis")
    with pytest.raises(ps.InputError, match="--overwrite"):
        page_of(a, b)
    with pytest.raises(ps.InputError, match="--overwrite"):
        page_of(a, out=here)
    assert here.read_text() == "my thesis"
    assert page_of(a, b, overwrite=True).text
    assert page_of(b, a).text
    with pytest.raises(ps.InputError, match="--overwrite"):
        page_of(a, c)
    assert page_of(a).source == page_of(a).source


def test_bad_input_names_its_fix(variant, cloned, tmp_path):
    unsaved = ps.Run(cloned.policy, cloned.outcome, [], cloned.settings)
    for runs, message in [([], "nothing to report"), ("nowhere", "does not exist"), (unsaved, "out=")]:
        with pytest.raises(ps.InputError, match=message):
            ps.report(runs)
    with pytest.raises(ps.InputError, match="is a folder"):
        ps.report(cloned, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_run_that_has_only_begun(variant):
    run = variant("begun")
    for name in ("result.json", "metrics.jsonl", "policy.safetensors", "played.npz"):
        (run / name).unlink()
    text = page_of(run, animation=True).text
    assert "has not reached its first evaluation" in text
    assert "No animation. The run has no policy yet." in text


def test_damaged_steps_cost_only_the_occupancy(variant, tmp_path):
    run = variant("damaged")
    (run / "played.npz").write_bytes((run / "played.npz").read_bytes()[:200])
    page = page_of(run)
    assert "It cannot be drawn: played.npz" in page.text
    assert tmp_path.name not in page.source


def test_a_run_without_a_task_shows_the_expert_alone(variant):
    unchecked = vars(Outcome("cloned", 0, 1.0))
    run = variant("offline", [{"steps": 0, "cloning_loss": 0.1}], unchecked, env=None)
    (run / "played.npz").unlink()
    page = page_of(run, animation=True)
    assert "The policy is unchecked" in page.text
    assert "Name one with --env" in page.text
    assert "Cloning loss 0.1" in page.text
    assert [name for name in page.images if "occupancy" in name] == ["Expert's occupancy"]


def test_users_text_stays_text_and_their_folders_stay_private(variant, demos):
    markup, maths = "<script>alert(1)</script>", r"$\bad{ 速度 {{ 7*7 }} <b>"
    notes = [markup, "Actions came from /home/jane doe/logs/acts.csv."]
    run = variant(
        "<i>&run", about={"notes": notes}, env=f'"><u>{TASK}', env_kwargs={"xml": "/home/jane/arm.xml"}
    )
    named = ps.Demos(demos.observations, demos.actions, columns=(markup, maths))
    ps.save_demos(named, run / "demos.npz", overwrite=True)
    page = page_of(run)
    for text in (markup, maths, "<i>&run", f'"><u>{TASK} (xml=hidden)', "Actions came from acts.csv."):
        assert text in page.text
    assert not {"script", "u"} & {tag for tag, _ in page.tags}
    assert "jane" not in page.source


@pytest.mark.usefixtures("in_this_process")
def test_the_values_of_a_tasks_arguments_stay_out_unless_they_are_numbers_or_flags(variant):
    plain = {"mass": 1.5, "wet": True}
    runs = [
        variant(name, env_kwargs=plain | {"url": f"https://bob:hunter{name}@sim", "at": {"pin": [73919]}})
        for name in "12"
    ]
    # The task refuses these arguments, and Gymnasium's message quotes them.
    page = page_of(*runs, animation=True)
    assert not re.search("hunter|73919", re.sub('base64,[^"]*', "", page.source))
    assert "(mass=1.5, wet=true, url=hidden, at=hidden #2)" in page.text
    assert "url=hidden #3" in page.text
    assert "Its message is left out" in page.text


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("/home/jane doe/my logs/a.csv", "a.csv"),
        (r"C:\Users\Jane\a.csv", "a.csv"),
        ("~/private/a.csv", "a.csv"),
        (r"read '/srv/x/a.csv' and D:\y\b.csv", "read 'a.csv' and b.csv"),
        ([{"model": "/home/jane/arm.xml"}], "{model: arm.xml}"),
        ("ALE/Pong-v5", "ALE/Pong-v5"),
        ("arm/wrist/angle in km / h / s", "arm/wrist/angle in km / h / s"),
    ],
)
def test_a_path_is_cut_to_its_last_name(value, shown):
    assert setting(value) == shown


def test_the_principal_plane_weighs_both_sides_alike():
    rng = np.random.default_rng(0)
    expert, learner = (rng.standard_normal((rows, 30), np.float32) * 0.01 for rows in (50, 4000))
    expert[:, 7] += np.resize([-3, 3], 50)
    learner[:, 20] += np.resize([-1, 1], 4000)
    (ours, theirs), share = principal_plane([expert, learner])
    np.testing.assert_allclose(np.abs(ours).mean(axis=0), [3, 0], atol=0.05)
    np.testing.assert_allclose(np.abs(theirs).mean(axis=0), [0, 1], atol=0.05)
    assert share > 0.99


def with_space(run, space, acted, change=lambda observations: observations, state_only=False):
    """Put a policy, demonstrations and played steps of other spaces in a run's folder."""
    observed, actions = batch_space(space, 200), batch_space(acted, 200)
    observed.seed(0), actions.seed(0)
    seen, done = observed.sample(), actions.sample()
    design = Architecture((4,), "relu")
    normalizer = fit_normalizer(space, leaves(seen))
    policy = Policy.create(np.random.default_rng(0), normalizer, fit_action_scaler(acted, None), design)
    save_policy(policy, run / "policy.safetensors")
    ps.save_demos(ps.Demos(seen, None if state_only else done), run / "demos.npz", overwrite=True)
    ps.save_demos(ps.Demos(change(seen), done), run / "played.npz", overwrite=True)
    return run


def test_the_column_that_differs_comes_first(variant):
    space = spaces.Box(np.float32([-1] * 8 + [5]), np.float32([1] * 8 + [5]))
    run = with_space(variant("run"), space, spaces.Discrete(2), lambda x: x + np.eye(9)[6], state_only=True)
    view = occupancy(*read_runs([run]))
    assert (view.columns[0].title, view.column_count) == ("observation[6]", 9)


@pytest.mark.parametrize(
    ("space", "caption", "columns", "images"),
    [
        (spaces.Discrete(9, start=-3), "each value of observation", ["observation"], 0),
        (spaces.Discrete(1), "each value of observation", ["observation"], 0),
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(2, 2, ())]), "0 across and 1 up", ["0", "1"], 0),
        (
            spaces.Dict(
                eye=spaces.Box(0, 255, (3, 9, 14), np.uint8), arm=spaces.Dict(on=spaces.MultiBinary(1))
            ),
            "principal axes",
            ["arm/on"],
            2,
        ),
    ],
)
def test_occupancy_of_other_spaces(variant, space, caption, columns, images):
    view = occupancy(*read_runs([with_space(variant("run"), space, spaces.Box(-1, 1, (1,)))]))
    assert caption in view.caption
    assert [picture.title for picture in view.maps] == ["Expert", "Learner"]
    assert [picture.title for picture in view.columns] == [*columns, "action"]
    assert [Image.open(io.BytesIO(decoded(each.source))).size for each in view.images] == [(14, 9)] * images


def drawing(render, modes=("rgb_array",)):
    """MountainCar with another renderer, from a factory that takes no arguments."""

    def factory():
        env = gym.make(TASK, disable_env_checker=True)
        env.unwrapped.render = render
        env.unwrapped.metadata = {"render_modes": modes, "render_fps": 50}
        return env

    return factory


def film_of(run, env=None):
    return film.film(*read_runs([run]), env, {}, None, False)


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(film, "_run_camera", lambda message, to, *_: camera.serve(Path(to), message) or 0)


@pytest.mark.usefixtures("in_this_process")
def test_a_film_of_a_python_task_runs_at_the_tasks_speed(variant, monkeypatch):
    monkeypatch.setattr(camera, "MAX_FRAMES", 5)
    run, rng = variant("run", env={"python_object": "an environment"}), np.random.default_rng(0)
    assert "Python object" in film_of(run).caption
    caption, frames = film_of(run, drawing(lambda: rng.integers(256, size=(10, 20, 3))))
    assert caption == "The saved policy's first 12 steps."
    animation = Image.open(io.BytesIO(frames))
    animation.load()
    assert (animation.n_frames, animation.size, animation.info["duration"]) == (5, (400, 200), 60)


@pytest.mark.usefixtures("in_this_process")
def test_without_a_film_there_is_one_line_on_why(variant, monkeypatch):
    run, lock = variant("run"), threading.Lock()
    assert "cannot render" in film_of(run, drawing(None, modes=())).caption
    assert "ZeroDivisionError" in film_of(run, drawing(lambda: 1 / 0)).caption
    assert "another process" in film_of(run, lambda: lock).caption
    assert "vector env" in film_of(run, gym.make_vec(TASK, 2)).caption
    assert "--trust" in film_of(variant("foreign", env="os:abort")).caption
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert film_of(run) == (
        "The task draws with pygame. Install it with: pip install 'psistar[render]'",
        None,
    )


def test_a_renderer_that_kills_its_process_costs_only_the_film(variant, monkeypatch):
    # The task is registered only here, and must get as far as its first frame over there.
    dying = drawing(lambda: os._exit(134))
    spec = gym.envs.registration.EnvSpec("Dying-v0", lambda **_: dying())
    monkeypatch.setitem(gym.registry, spec.id, spec)
    page = page_of(variant("run", env=spec.id), animation=True)
    assert "No animation. The task's renderer crashed." in page.text
    assert "Learner's occupancy" in page.images


def test_a_film_that_does_not_end_is_given_up(cloned, monkeypatch):
    monkeypatch.setattr(film, "TIMEOUT", 0.5)
    caption, frames = film_of(cloned, drawing(lambda: threading.Event().wait()))
    assert "was stopped" in caption
    assert frames is None


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="MuJoCo needs EGL to draw without a display")
def test_mujoco_is_filmed_without_a_display_after_a_backend_fails(variant, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    assert film._gl_backends()[0] == "egl"
    monkeypatch.setattr(film, "_gl_backends", lambda: ["glfw", "egl"])
    run = variant("run", env="InvertedPendulum-v5")
    caption, frames = film_of(with_space(run, spaces.Box(-1, 1, (4,)), spaces.Box(-3, 3, (1,))))
    assert caption.startswith("A whole episode")
    assert np.asarray(Image.open(io.BytesIO(frames))).std() > 5
