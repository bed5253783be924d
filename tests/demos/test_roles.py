"""A name only suggests a role, and the values must bear it out."""

import numpy as np
import pandas as pd
import pytest

import psistar as ps
from psistar.demos import load_demos
from psistar.errors import InputError

RNG = np.random.default_rng(0)
ROWS = 120
X, V, NOISE, ACTION = RNG.normal(size=(4, ROWS)).round(6)
COUNT = np.arange(ROWS)
EPISODE, STEP = np.divmod(COUNT, 40)


@pytest.fixture(params=["csv", "frame"])
def load(request, tmp_path):
    def read(columns, **options):
        table = pd.DataFrame(columns | {"x": X, "v": V, "action": ACTION})
        table.to_csv(tmp_path / "a.csv", index=False)
        return load_demos(table if request.param == "frame" else tmp_path / "a.csv", **options)

    return read


def lengths(demos):
    return demos.episodes and demos.episodes.rows.tolist()


MEASURED = {
    "T": 20 + NOISE,
    "t": (20 + NOISE).round(1),
    "state_of_charge": NOISE,
    "step_length": abs(NOISE),
    "reaction_time": abs(NOISE),
    "refractive_index": 1.5 + NOISE / 100,
    "period": abs(NOISE),
    "run": NOISE,
    "frame": RNG.integers(0, 3, ROWS),
    "last": NOISE,
    "n": (3000 + 50 * NOISE).round(),
    "a_x": NOISE,
}


@pytest.mark.parametrize("name", MEASURED)
def test_a_measurement_is_observed_whatever_it_is_called(load, name):
    demos = load({name: MEASURED[name]})
    assert demos.columns == (name, "x", "v")
    assert demos.observations[:, 1].tolist() == X.tolist()
    assert demos.episodes is None


BOOKKEEPING = {
    "time (s)": COUNT * 0.02,
    "Time [ms]": COUNT * 20 + RNG.integers(0, 3, ROWS),
    "%time": 1_700_000_000_000_000_000 + COUNT * 20_000_000,
    "header.stamp.secs": 1_700_000_000 + COUNT // 50,
    "header.stamp.nanosec": COUNT % 50 * 20_000_000 + RNG.integers(0, 999, ROWS),
    "gps_time": COUNT // 10,
    "T": COUNT * 0.1,
    "elapsed": np.cumsum(RNG.uniform(0.9, 1.1, ROWS)),
    "Unnamed: 0": COUNT,
    "index": COUNT,
    "sample_id": RNG.permutation(ROWS),
    "seed": 0 * COUNT + 7,
    "action_prob": abs(NOISE),
    "log_prob": NOISE,
    "success": EPISODE % 2,
    "next_x": NOISE,
    "uuid": [f"{row}f2a-77c1" for row in COUNT],
    "comment": ["fine"] * ROWS,
}


@pytest.mark.parametrize("name", BOOKKEEPING)
def test_bookkeeping_is_named_and_never_observed(load, name):
    demos = load({name: BOOKKEEPING[name]})
    assert demos.columns == ("x", "v")
    assert demos.observations[:, 0].tolist() == X.tolist()
    assert name in " ".join(demos.notes)


PARTINGS = [
    {"Episode #": EPISODE},
    {"traj_id": 9 - EPISODE},
    {"run": EPISODE},
    {"lap": EPISODE, "k": STEP},
    {"subject": [f"S{each}" for each in EPISODE]},
    {"subject": EPISODE // 2, "trial": EPISODE % 2},
    {"subject": EPISODE // 2, "episode": EPISODE % 2, "step": STEP},
    {"timestep": STEP},
    {"time": STEP / 30, "timestamp": 1.7e9 + COUNT},
    {"is_first": STEP == 0},
    {"episode_start": 1 * (STEP == 0)},
    {"episode_end": STEP == 39},
    {"episode": EPISODE, "episode_length": 0 * COUNT + 40},
    {"done": STEP == 39},
]


@pytest.mark.parametrize("columns", PARTINGS, ids=lambda columns: " ".join(columns))
def test_episodes_are_found_by_any_mark(load, columns):
    demos = load(columns)
    assert (lengths(demos), demos.columns) == ([40] * 3, ("x", "v"))
    assert demos.observations[:, 0].tolist() == X.tolist()


def test_envs_that_take_turns_are_kept_apart(load):
    demos = load({"env_id": COUNT % 3, "step": COUNT // 3})
    assert (lengths(demos), demos.observations[:40, 0].tolist()) == ([40] * 3, X[::3].tolist())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": NOISE}, "'time' is named like the time.*--time-column time.*--observations time x v"),
        ({"T": np.cumsum(NOISE**4)}, "'T' only rises, but unevenly"),
        ({"episode": NOISE}, "holds fractions.*--ignore episode"),
        ({"run": RNG.integers(0, 2, ROWS)}, "'run'.*come and go"),
        ({"episode_ends": COUNT % 7}, "does not fit the 120 rows"),
        ({"state": NOISE}, "unclear whether x, v is observed.*--observations state x v"),
    ],
)
def test_what_is_neither_clear_nor_confirmed_is_refused_with_the_flags(load, columns, message):
    with pytest.raises(InputError, match=message):
        load(columns)
    assert load(columns, ignore=list(columns)).columns == ("x", "v")
    assert load(columns, observations=[*columns, "x"]).columns == (*columns, "x")


def test_keys_follow_the_same_rule():
    arrays = {"obs": np.c_[X, V], "action": ACTION}
    demos = load_demos(arrays | {"T": 20 + NOISE, "qpos": X})
    assert demos.observations[:, 0].tolist() == X.tolist()
    assert demos.notes == ("Did not use the keys T, qpos.",)
    with pytest.raises(InputError, match=r"'episode_lengths'.*does not fit"):
        load_demos(arrays | {"episode_lengths": [40, 40]})
    assert lengths(load_demos(arrays | {"cuts": [20, 120]}, episode_ends="cuts")) == [20, 100]


def test_time_zones_are_honoured(text_file):
    times = ["02:59:58+02:00", "02:59:59+02:00", "02:00:00+01:00", "02:00:01+01:00"]
    times = [f"2024-10-27T{each}" for each in times]
    path = text_file("time,obs", *(f"{time},{row}" for row, time in enumerate(times)))
    for source in (path, {"time": times, "obs": range(4)}):
        assert load_demos(source).successors()[1].tolist() == [1, 2, 3]


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%d %b %Y", "%Y/%m/%d"])
def test_dates_order_the_rows_in_any_spelling(text_file, spelling):
    days = pd.date_range("2024-01-25", periods=20).strftime(spelling)
    demos = load_demos(text_file("date,obs", *reversed([f"{day},{row}" for row, day in enumerate(days)])))
    assert demos.observations.tolist() == list(range(20))


def test_pandas_numbers_beside_a_name_are_a_header(text_file):
    demos = load_demos(text_file("0,1,2,action", "5,6,7,1", "8,9,3,0"))
    assert (demos.observations.tolist(), demos.actions.tolist()) == ([[5, 6, 7], [8, 9, 3]], [1, 0])


def test_python_logs_each_note_once(caplog):
    arrays = {"obs": np.c_[X, V], "action": X, "qpos": X}
    for source in (lambda: arrays, lambda: load_demos(arrays)):
        caplog.clear()
        ps.prepare(source(), method="bc")
        assert caplog.text.count("Did not use the keys qpos.") == 1


def test_a_frame_may_count_its_time_in_periods():
    frame = pd.DataFrame({"x": [0.5, 0.1, 0.3], "action": [1.0, 2.0, 4.0]})
    dated = frame.assign(date=pd.period_range("2020-01", periods=3, freq="M"))
    np.testing.assert_array_equal(ps.load_demos(dated).observations, ps.load_demos(frame).observations)
