import csv
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

from psistar import tabular
from psistar.app.cli import main
from psistar.app.irl import plots, problems
from psistar.app.irl.labels import Labels
from psistar.app.irl.options import Method, Options
from psistar.demos import Demos

CHOICES = "state,action\n" + "new,keep\n" * 9 + "new,fix\n" + "worn,keep\n" * 2 + "worn,fix\n" * 4
FEATURES = "state,action,wear,cost\nnew,keep,0,0\nnew,fix,0,1\nworn,keep,1,0\nworn,fix,0,1\n"
MOVES = (
    "state,action,next_state,probability\nnew,keep,new,0.7\nnew,keep,worn,0.3\nworn,keep,worn,1\n,fix,new,1\n"
)
OWN = "choices.csv --features features.csv --transitions moves.csv --discount 0.95"


@pytest.fixture(autouse=True)
def example_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(choices=CHOICES, features=FEATURES, moves=MOVES)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes longer than any of these fits."""
    monkeypatch.setattr(plots, "draw", lambda *_: plots.Figure((0.1, 0.1)))


def write(**tables):
    for name, text in tables.items():
        Path(f"{name}.csv").write_text(text)


def irl(arguments, *more):
    main(["irl", *arguments.split(), *map(str, more), "--out", "out", "--overwrite"])
    with np.load("out/result.npz") as result:
        return dict(result)


def rows(name):
    return list(csv.DictReader(Path("out", name).read_text().splitlines()))


def test_the_example_in_the_help_agrees_with_python(capsys):
    mdp = tabular.MDP([[[0.7, 0.3], [1, 0]], [[0, 1], [1, 0]]], 0, 0.95)
    demos = Demos([0] * 10 + [1] * 6, [0] * 9 + [1] + [0] * 2 + [1] * 4)
    fit = tabular.max_causal_entropy(mdp, [[[0, 0], [0, 1]], [[1, 0], [0, 1]]], demos)
    assert_allclose(irl(OWN)["weights"], fit.weights)
    assert_allclose([float(row["stderr"]) for row in rows("weights.csv")], fit.stderr)
    first = rows("policy.csv")[0]
    assert (first["state"], first["action"], float(first["probability"])) == (
        "new",
        "fix",
        pytest.approx(0.1),
    )
    assert Path("out/summary.txt").read_text() in capsys.readouterr().out
    assert Path("out/result.png").read_bytes().startswith(b"\x89PNG")


def test_rusts_bus_engines(shared_data, capsys, undrawn):
    write(
        features="state,action,replacement,mileage\n,1,-1,0\n"
        + "".join(f"{s},0,0,-{s}e-3\n" for s in range(90)),
        moves="action,move,next_state,count\n0,0,,2904\n0,1,,5157\n0,2,,95\n1,,0,2904\n1,,1,5157\n1,,2,95\n",
    )
    buses = shared_data / "bus_engines.csv"
    for source in ("--features features.csv --transitions moves.csv --discount 0.9999", "--world bus"):
        irl(f"--action replace {source}", buses)
        assert {"9.8009", "2.6572", "-299.187"} <= set(capsys.readouterr().out.split())
    counted = irl("--action replace --features features.csv --discount 0.9999", buses)
    assert_allclose(counted["weights"], [10.2, 3.0], atol=0.05)


@pytest.mark.parametrize("method", get_args(Method))
def test_every_method_beats_chance_on_a_built_in_world(method, undrawn):
    mdp = tabular.worlds.abbeel_ng_grid(8).mdp
    rounds = "--rounds 100" * (method == "mwal")
    world = "--world abbeel-ng --size 8" + " --horizon 10" * (method == "max-entropy")
    rho = irl(f"{world} --method {method} {rounds}")["occupancy"]
    chance = np.vdot(tabular.occupancy(mdp, mdp.uniform_policy()), mdp.reward) / mdp.mass
    assert np.vdot(rho, mdp.reward) / rho.sum() > 3 * chance


@pytest.mark.parametrize(
    "world", ["ng-russell --method finite-lp", "FrozenLake-v1 --method clone --episodes 5"]
)
def test_grids_are_drawn_as_maps(world, monkeypatch):
    figures = []
    monkeypatch.setattr(plots, "draw", lambda *x, draw=plots.draw: figures.append(draw(*x)) or figures[0])
    irl(f"--world {world}")
    assert [axis.get_title() for axis in figures[0].axes if axis.images][-2:] == ["Policy", "Occupancy"]


def test_tables_as_people_save_them_give_the_same_weights(undrawn):
    clean = irl(OWN)["weights"]
    write(
        choices="My fleet\r\n\r\n" + CHOICES.upper().replace(",", ";").replace("\n", "\r\n"),
        features=FEATURES.replace("\n", ",Remarks\n"),
        moves=MOVES.replace("probability", "Count")
        .replace("0.7", "70")
        .replace("0.3", "30")
        .replace("\n", ",note\n"),
    )
    assert_allclose(irl(OWN)["weights"], clean)
    write(moves=MOVES.replace("probability", "Prob"))
    assert_allclose(irl(OWN)["weights"], clean)


def test_transitions_are_counted_within_episodes_in_order_of_time(undrawn):
    steps = ["b,2,worn,fix", "a,3,worn,keep", "a,1,new,keep", "b,1,worn,keep", "a,2,new,keep", "b,3,new,fix"]
    write(choices="\n".join(["who,day,state,action", *steps]))
    result = irl("choices.csv --episode who --time day --discount 0.5 --method clone")
    mdp = tabular.MDP([[[1, 0], [0.5, 0.5]], [[1, 0], [0, 1]]], [0.5, 0.5], 0.5)
    assert_allclose(result["occupancy"], tabular.occupancy(mdp, result["policy"]))


def test_a_missing_row_invents_no_transition(undrawn):
    write(choices="episode,step,state,action\n1,0,a,go\n1,1,a,go\n1,3,b,go\n1,4,b,go\n")
    assert_allclose(irl("choices.csv --discount 0.5 --method clone")["occupancy"], [[2], [0]])


def recorded(episodes, times):
    write(
        choices="episode,time,state,action\n"
        + "".join(f"{e},{t},a,go\n" for e, t in zip(episodes, times, strict=True))
    )
    return problems.from_tables(Options(choices=Path("choices.csv")), 0.5).expert


@pytest.mark.parametrize(
    ("times", "steps"),
    [
        ([0, 5, 15, 20], [0, 1, 3, 4]),
        (["2023-01-01", "2023-02-01", "2023-03-01", "2023-04-01", "2023-06-01"], [0, 1, 2, 3, 5]),
        ([0, 0.4, 1.5, 8, 10, 30], [0, 1, 2, 3, 4, 5]),
    ],
    ids=["fives", "months", "uneven"],
)
def test_any_even_clock_shows_a_missing_row(times, steps):
    demos = recorded([1] * len(times), times)
    assert demos.steps.tolist() == steps
    assert np.flatnonzero(demos.successors >= 0).tolist() == np.flatnonzero(np.diff(steps) == 1).tolist()


@pytest.mark.parametrize("ids", [(10**18, 10**18 + 1), ("3f2a-77c1", "b01d-9e44")])
def test_long_episode_ids_stay_apart(ids):
    assert recorded(np.repeat(ids, 2), range(4)).episodes.rows.tolist() == [2, 2]


def test_labels_with_decimal_commas_are_in_order_of_value():
    ordered = ["-0,5", "0", "0,5", "1", "1,125", "1,5"]
    assert Labels("state", reversed(ordered), "").names == ordered
    assert len(Labels("state", ["1,1", "1,10"], "")) == len(Labels("state", ["1", "1,000"], "")) == 2


def test_a_terminal_state_needs_no_transitions(undrawn):
    write(
        choices="state,action\n1,go\n1,stay\n", moves="state,action,next_state,count\n1,go,2,1\n1,stay,1,1\n"
    )
    result = irl("choices.csv --transitions moves.csv --discount 1 --terminal 2 --method clone")
    assert_allclose(result["occupancy"].sum(axis=1), [2, 1])


@pytest.mark.parametrize(
    ("tables", "arguments", "message"),
    [
        (
            {"choices": CHOICES + "broken,fix\n"},
            OWN,
            "'broken' in line 18 is not among the states of features",
        ),
        (
            {"features": FEATURES.replace("new,fix,0,1\n", "")},
            OWN,
            "line 11 is fix in state new, .* unavailable",
        ),
        ({"features": FEATURES + "new,keep,1,1\n"}, OWN, "second row for action keep, in line 6"),
        ({"features": FEATURES.replace("keep,1", "keep,x")}, OWN, "'wear' has 'x' in line 4"),
        ({"moves": MOVES.replace("0.7", "0.6")}, OWN, "state new and action keep sum to 0.9"),
        ({"moves": MOVES.replace("state,action", "from,action")}, OWN, "'from' means nothing here"),
        ({"moves": "state,next_state,count\nnew,worn,1\n"}, OWN, "pass --terminal worn"),
        (
            {"moves": "action;move;count\nkeep;0;2.904\nkeep;1;95\nfix;-1;12\n"},
            OWN,
            "2.904 in line 2 may have a thousands mark",
        ),
        ({"choices": "state,action,count\nnew,fix,12\nnew,keep,1.200\n"}, OWN, "1.200 in line 3 may have"),
        (
            {"moves": "action,move,count\nNA,0,29\nkeep,1,95\nfix,-1,12\n"},
            OWN,
            "blank in line 2 stands for all",
        ),
        ({"choices": "state,did\nnew,fix\n"}, OWN, "Name it with --action"),
        ({}, "choices.csv --features features.csv --discount 0.9", "Pass --transitions"),
        ({}, "choices.csv --features features.csv", "Give --discount"),
        ({}, f"{OWN} --rounds 1", "--rounds does not apply"),
        ({}, f"{OWN} --discount 1", "State new never leads to an end.*--terminal"),
        ({}, "--world ng-russell --episodes 5 --seed -1", "seed must be 0 or more"),
        ({"choices": "episode,state,action\n1,new,fix\n2,new,fix\nx,new,fix\n"}, OWN, "'x' in line 4"),
        (
            {"choices": "state,action\n" + "".join(f"s{row},{row}.25\n" for row in range(12_000))},
            "choices.csv --discount 0.9 --method clone",
            "States × actions would be 144,000,000.*bins",
        ),
        ({}, "--world typo:Foo-v0", "No module named 'typo'"),
        ({}, "--world moon", "no world 'moon'"),
        ({}, "", "Give a table of choices"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_fix(tables, arguments, message):
    write(**tables)
    with pytest.raises(SystemExit, match=message):
        irl(arguments)
    assert not Path("out").exists()


def test_nothing_is_overwritten_unasked(undrawn):
    for _ in range(2):
        main(["irl", *OWN.split()])
    assert sorted(path.name for path in Path("runs").iterdir()) == ["irl-1", "irl-2"]
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["irl", *OWN.split(), "--out", "runs/irl-1"])


def test_the_users_text_stays_text():
    write(**{name: text.replace("fix", "=$x^$") for name, text in [("choices", CHOICES), ("moves", MOVES)]})
    write(features=FEATURES.replace("fix", "=$x^$").replace("wear", "@wear"))
    irl(OWN)
    assert rows("weights.csv")[0]["feature"] == "'@wear"
    assert rows("policy.csv")[0]["action"] == "'=$x^$"
