"""Panels as scientists keep them, through `psistar.irl` and the command."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import NAMES, TRUTH, columns, machine, panel

import psistar as ps
from psistar import tabular
from psistar.app.cli import main
from psistar.app.irl import plots

MDP, FEATURES = machine()
CHOICES = panel(MDP, FEATURES, [0.5, 2], [30] * 20, np.random.default_rng(0))
FRAME = pd.DataFrame(columns(CHOICES))
TABLE = pd.DataFrame(
    [(s, a, *FEATURES[s, a]) for s in range(5) for a in (0, 1)], columns=["state", "action", *NAMES]
)
KNOWN = tabular.max_causal_entropy(MDP, FEATURES, CHOICES)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def irl(choices, **options):
    defaults = {"features": TABLE, "transitions": MDP.dense_transitions, "discount": 0.95, "folds": 0}
    return ps.irl(choices, **defaults | options)


def saved(name, frame, **how):
    frame.to_csv(name, index=False, **how)
    return name


def assert_same(result, fit):
    assert_allclose([result.model.weights, result.model.stderr], [fit.weights, fit.stderr])


def counted(choices):
    """Its fit, with transitions from each row to the next of its subject."""
    follows = np.append((np.diff(choices.subjects) == 0) & (np.diff(choices.steps) == 1), False)
    choices = replace(choices, successors=np.where(follows, choices.successors, -1))
    return tabular.max_causal_entropy(tabular.estimate(choices, 0.95), FEATURES, choices)


def test_frames_arrays_and_npz_files_give_the_same_fit():
    np.savez("choices.npz", **columns(CHOICES), made=2020)
    np.savez("moves.npz", MDP.dense_transitions)
    np.save("features.npy", FEATURES)
    for choices, tables in (
        (FRAME, {}),
        (pl.from_pandas(FRAME), {"features": FEATURES}),
        (FRAME.set_index(["subject", "time"]), {"transitions": MDP.transitions}),
        (columns(CHOICES), {}),
        ("choices.npz", {"features": "features.npy", "transitions": "moves.npz"}),
    ):
        assert_same(result := irl(choices, **tables), KNOWN)
    assert "Did not use the keys made." in str(result)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.rename(columns={"time": "trial", "action": "Choice"}),
        FRAME.sample(frac=1, random_state=0).rename(columns={"subject": "Mouse ID"}),
        FRAME.drop(columns="time").sort_values(by="subject", key=lambda ids: -ids, kind="stable"),
        FRAME.assign(time=pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * FRAME.time, "D"))[::-1].rename(
            columns={"time": "date"}
        ),
        FRAME.assign(episode=1),
        FRAME.assign(episode=[f"bus{' \xa0'[row % 2]}{bus}" for row, bus in enumerate(FRAME.subject)]).drop(
            columns="subject"
        ),
    ],
    ids=["trial", "shuffled", "no clock", "newest first", "episodes that restart", "no-break spaces"],
)
def test_transitions_never_cross_subjects(frame):
    assert_same(irl(saved("choices.csv", frame), transitions=None), counted(CHOICES))


YEARS, MONTHS = 1999 + FRAME.time // 12, 1 + FRAME.time % 12
DAYS = pd.Timestamp("2020-02-20") + pd.to_timedelta(FRAME.time, "D")


@pytest.mark.parametrize(
    ("clock", "options"),
    [
        ({"wave": FRAME.time}, {}),
        ({"Age": FRAME.time + FRAME.subject}, {}),
        ({"trial": FRAME.time}, {}),
        ({"Monat": FRAME.time}, {"period": "Monat"}),
        ({"year": YEARS, "month": MONTHS}, {}),
        ({"year": 1999 + FRAME.time // 4, "quarter": 1 + FRAME.time % 4}, {}),
        ({"year": DAYS.dt.year, "month": DAYS.dt.month, "day": DAYS.dt.day}, {}),
        ({"time": 100 * YEARS + MONTHS}, {}),
        ({"date": [f"{year}-{month:02}" for year, month in zip(YEARS, MONTHS, strict=True)]}, {}),
        ({"quarter": [f"{1999 + time // 4}Q{1 + time % 4}" for time in FRAME.time]}, {}),
    ],
    ids=lambda each: " ".join(each),
)
def test_a_panels_own_periods_order_its_rows_and_show_gaps(clock, options):
    kept = np.arange(len(FRAME)) % 17 > 0
    frame = FRAME.drop(columns="time").assign(**clock)[kept].sort_values(list(clock), ascending=False)
    result = irl(saved("choices.csv", frame), transitions=None, **options)
    assert_same(result, irl(FRAME[kept], transitions=None).model)
    assert f"time from {', '.join(clock)}." in str(result)


def test_a_column_that_runs_like_a_time_is_refused_where_it_would_matter():
    frame = FRAME.rename(columns={"time": "Monat"})
    assert_same(irl(frame, transitions=None), counted(CHOICES))
    backward = frame.sort_index(ascending=False).copy()
    assert_same(irl(backward), KNOWN)
    for rows, options in (
        (backward, {"transitions": None}),
        (frame.drop(index=7), {"transitions": None}),
        (frame[1:], {"horizon": 30}),
    ):
        with pytest.raises(ps.InputError, match="--time Monat if it is, or --ignore Monat"):
            irl(rows, **options)


def test_an_age_that_restarts_is_no_time():
    ages = FRAME.groupby([FRAME.subject, FRAME.action.shift(fill_value=0).cumsum()]).cumcount()
    assert_same(irl(FRAME.drop(columns="time").assign(age=ages), transitions=None), counted(CHOICES))


def test_two_columns_that_could_say_who_chose_are_refused_unless_one_lies_within_the_other():
    frame = FRAME.rename(columns={"subject": "worker"})
    assert_same(irl(frame.assign(firm=frame.worker // 2)), KNOWN)
    moving = frame.assign(firm=(frame.worker + frame.time // 10) % 7)
    with pytest.raises(ps.InputError, match="--subject worker or --subject firm"):
        irl(moving)
    assert_same(irl(moving, subject="worker"), KNOWN)


def test_errors_go_by_subject_and_not_by_episode():
    frame = FRAME.assign(trip=FRAME.time // 10, time=FRAME.time % 10)
    for options in ({}, {"episode": "trip"}):
        assert_same(result := irl(frame, **options), KNOWN)
        assert len(result.problem.expert.episodes) == 60
    assert "subject from subject; episode from trip; time from time" in str(result)


@pytest.mark.parametrize("missing", ["NA", "", "nan", "#N/A", "."])
def test_a_missing_value_is_a_gap_and_no_state(missing):
    frame, gone = FRAME.astype(object), [5, 70, 71]
    frame.loc[gone, "state"] = missing
    frame.loc[100, "action"] = missing
    kept = ~np.isin(np.arange(len(FRAME)), [*gone, 100])
    follows = (CHOICES.steps < 29) & ~np.isin(np.arange(len(FRAME)) + 1, gone)
    choices = replace(CHOICES, successors=np.where(follows, CHOICES.successors, -1)).weighted(kept)
    result = irl(saved("choices.csv", frame), transitions=None)
    assert_same(result, tabular.max_causal_entropy(tabular.estimate(choices, 0.95), FEATURES, choices))
    assert "Left out 4 rows" in str(result)


def test_na_is_a_word_where_the_features_list_it():
    places = dict(enumerate(["AF", "AS", "EU", "NA", "SA"]))
    choices, table = (each.assign(state=each.state.map(places)) for each in (FRAME, TABLE))
    assert_same(
        irl(saved("c.csv", choices), features=saved("f.csv", table), transitions=None), counted(CHOICES)
    )


def test_counts_weigh_the_choices_and_the_transitions():
    frame = FRAME.assign(next_state=CHOICES.successors).drop(columns="time").value_counts().reset_index()
    whole = tabular.max_causal_entropy(tabular.estimate(CHOICES, 0.95), FEATURES, CHOICES)
    assert_same(irl(frame, transitions=None), whole)
    assert_same(irl(frame.rename(columns={"count": "n"}), transitions=None), whole)
    assert_same(irl(frame.rename(columns={"count": "people"}), count="people"), KNOWN)


def test_counts_in_the_transitions_add_their_noise():
    moves = FRAME.assign(next_state=CHOICES.successors)[["state", "action", "next_state"]].value_counts()
    fit = irl(FRAME[["state", "action"]], transitions=moves.reset_index()).model
    pairs = tabular.Choices(CHOICES.states, CHOICES.actions, CHOICES.successors)
    assert_allclose(
        fit.stderr,
        tabular.max_causal_entropy(
            tabular.estimate(pairs, 0.95, untried="unavailable"), FEATURES, pairs
        ).stderr,
    )
    assert (fit.stderr > fit.model_stderr).all()


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index"])
def test_pandas_index_is_no_feature(index):
    TABLE.to_csv("features.csv", index_label=index)
    assert_same(irl(FRAME, features="features.csv"), KNOWN)


def test_the_indices_of_stacked_frames_and_of_r_are_no_features():
    stacked = pd.concat([own.reset_index(drop=True) for _, own in TABLE.groupby("action")]).reset_index()
    assert_same(irl(FRAME, features=stacked), KNOWN)
    for name in ("X", "...1"):
        assert_same(irl(FRAME, features=TABLE.set_axis(range(1, 11)).reset_index(names=name)), KNOWN)


def test_late_entry_leaves_fewer_steps():
    mdp = machine(horizon=10)[0]
    choices = panel(mdp, FEATURES, TRUTH, [10] * 100, np.random.default_rng(0))
    late = choices.steps >= choices.subjects % 7
    right = tabular.max_causal_entropy(mdp, FEATURES, choices.weighted(late))
    frame = pd.DataFrame(columns(choices))[late]
    assert_same(irl(frame, horizon=10), right)
    assert_same(irl(frame.assign(time=frame.time + 1), horizon=10), right)
    years = frame.assign(time=frame.time + 1990)
    with pytest.raises(ps.InputError, match="--first-period 1990 if all face the same end"):
        irl(years, horizon=10)
    assert_same(irl(years, horizon=10, first_period="1990"), right)
    own = replace(choices, steps=(choices.steps - choices.subjects % 7).clip(0)).weighted(late)
    assert_same(irl(years, horizon=10, first_period="own"), tabular.max_causal_entropy(mdp, FEATURES, own))
    tallied = frame[["time", "state", "action"]].value_counts().reset_index()
    assert_allclose(irl(tallied, horizon=10).model.weights, right.weights)


def test_a_state_may_have_several_columns():
    def split(frame):
        return frame.assign(row=frame.state // 2, side=np.array(["east", "west"])[frame.state % 2]).drop(
            columns="state"
        )

    result = irl(split(FRAME), state=["row", "side"], features=split(TABLE), transitions=None, out="out")
    assert_same(result, counted(CHOICES))
    assert result.problem.states.names[:3] == ["0, east", "0, west", "1, east"]
    by_row = pd.DataFrame({"row": [0, 1, 2], "depth": [0, 1, 4]})
    features = irl(split(FRAME), state="row,side", features=by_row, transitions=None).problem.features
    assert features[:, 0, 0].tolist() == [0, 0, 1, 1, 4]


def test_a_continuous_state_is_binned():
    rng = np.random.default_rng(0)
    blurred = FRAME.assign(state=FRAME.state + rng.uniform(-0.4, 0.4, len(FRAME)))
    assert_same(irl(blurred), KNOWN)
    with pytest.raises(ps.InputError, match="is not among the states"):
        irl(blurred.assign(state=1000 * blurred.state))
    for bins, count in (((), 10), (4, 4)):
        problem = irl(blurred, bins=bins, features=None, transitions=None, method="clone").problem
        assert np.bincount(problem.expert.states).tolist() == [600 // count] * count
        assert (np.diff(problem.expert.states[np.argsort(blurred.state)]) >= 0).all()


def test_each_state_gets_a_reward_without_an_identity_matrix():
    rewards, mdp = np.array([0, 1, 3, -1.0]), tabular.gridworld(["S..."], 0.8)
    demos = tabular.sample(mdp, tabular.soft_plan(mdp, rewards).policy, 2000, 20)
    ps.save_demos(demos, "walks.npz")
    result = ps.irl("walks.npz", discount=0.8, folds=0)
    assert "measured from that of state 2" in str(result)
    assert_allclose(result.model.reward[:, 0], rewards - 3, atol=0.2)
    assert "clustered by episode (2,000)" in str(result)
    drawn = ps.irl("walks.npz", discount=0.8, penalty=1, folds=0).model
    assert_allclose(drawn.weights, rewards - rewards.mean(), atol=0.2)


def test_a_recorded_end_is_a_terminal_state():
    mdp = tabular.gridworld(["S.G"], 0.9)
    ps.save_demos(tabular.sample(mdp, mdp.uniform_policy(), 50, 100), "walks.npz")
    assert ps.irl("walks.npz", discount=1, method="clone").problem.mdp.terminal.tolist() == [
        False,
        False,
        True,
    ]


def command(flags):
    tables = f"{saved('c.csv', FRAME)} --features {saved('f.csv', TABLE)}"
    main(["irl", *f"{tables} {flags} --out out".split()])
    return {path.stem: pd.read_csv(path) for path in Path("out").glob("*.csv")}


def test_counterfactuals_from_the_command_line(capsys):
    fit = counted(CHOICES)
    dearer = saved("dearer.csv", TABLE.assign(price=2 * TABLE.price)[["price", "action", "wear", "state"]])
    tables = command(f"--discount 0.95 --what-if.weights wear=0.5x --what-if.features {dearer}")
    expected = tabular.soft_plan(fit.mdp, FEATURES @ (fit.weights * [0.5, 2])).policy
    assert_allclose(tables["policy"].probability_after, expected.ravel())
    assert tables["what_if"].after[1] < tables["what_if"].share[1]
    assert tables["held_out"].model.tolist() == ["this one", "myopic logit", "cloning"]
    assert "What if" in capsys.readouterr().out


def test_a_counterfactual_takes_frames_and_arrays():
    faster = machine(wearing=0.9)[0]
    what_if = {"features": TABLE.assign(price=2 * TABLE.price), "transitions": faster.dense_transitions}
    (found,) = irl(FRAME, what_if=what_if | {"discount": 0.5}).counterfactuals
    plan = tabular.soft_plan(faster.replace(discount=0.5), FEATURES @ (KNOWN.weights * [1, 2]))
    assert_allclose(found.policy, plan.policy)
    assert not irl(FRAME, what_if=None, state=None).counterfactuals


def test_a_map_has_x_across_with_arrows_and_a_row_for_the_counterfactual(monkeypatch):
    mdp = tabular.gridworld(["S..", "..."], 0.8)
    walks = tabular.sample(mdp, tabular.soft_plan(mdp, [0, 0, 0, 0, 0, 2]).policy, 50, 20)
    y, x = np.divmod(walks.observations.ravel(), 3)
    frame = {"episode": np.arange(1000) // 20, "x": x, "y": y, "action": walks.actions}
    figures = []
    monkeypatch.setattr(plots, "draw", lambda *x, draw=plots.draw: figures.append(draw(*x)) or figures[0])
    ps.irl(
        frame, state=["x", "y"], discount=0.8, untried="stay", folds=0, what_if={"discount": 0.1}, out="out"
    )
    axes = {axis.get_title(): axis for axis in figures[0].axes}
    assert axes["Reward"].images[0].get_array().shape == (2, 3)
    before, after = (axes[title].collections[0] for title in ("Policy", "Policy of the what-if"))
    assert before.U[4] > after.U[4] + 0.2


@pytest.mark.parametrize(("kind", "unit", "units"), [("type", "subject", 20), ("phase", "period", 30)])
def test_classes_are_saved_side_by_side(kind, unit, units):
    tables = command(f"--discount 0.95 --{kind}s 2 --starts 1 --max-iterations 12 --folds 0")
    assert tables["weights"][kind].tolist() == [1, 1, 2, 2]
    assert tables["membership"][unit].tolist() == list(range(units))
    assert np.load("out/result.npz")["policy"].shape == (2, 5, 2)


def test_phases_go_by_the_period_and_not_by_the_time():
    frame = FRAME.assign(stage=2001 + FRAME.time // 10)
    assert irl(frame, period="stage", phases=2, starts=1).model.units.labels.tolist() == [2001, 2002, 2003]


def test_the_discount_is_profiled_from_the_command_line():
    profile = command("--discount estimate --folds 0")["profile"].set_index("discount")
    assert_allclose(profile.loc[0.95, "log_likelihood"], counted(CHOICES).log_likelihood)


@pytest.mark.parametrize(
    ("choices", "options", "message"),
    [
        (FRAME.assign(state=9), {}, "^The choices: The state '9' in row 1"),
        (FRAME.assign(count=3), {}, "--count count if it is, or --ignore count"),
        (FRAME.assign(k=-1), {"count": "k"}, "count in row 1 is negative"),
        (FRAME.assign(subject=["NA", *FRAME.subject[1:].astype(str)]), {}, "names no subject in row 1"),
        (FRAME, {"horizon": 10}, "row 11 is step 11 .* Raise --horizon"),
        (FRAME, {"first_period": "0"}, "needs a --horizon"),
        (FRAME, {"horizon": 40, "first_period": "soon"}, "takes a number"),
        (FRAME, {"types": 2, "phases": 2}, "do not go together"),
        (FRAME, {"types": 2, "method": "lpal"}, "--types does not apply"),
        (FRAME, {"bins": 3}, "leave out --bins"),
        (FRAME, {"untried": "stay"}, "--untried does not apply"),
        (FRAME, {"folds": 1}, "folds must be from 2"),
        (FRAME, {"what_if": {"weights": {"fuel": 1}}}, "no feature 'fuel'"),
        (FRAME, {"what_if": {"weights": ["price"]}}, "NAME=VALUE"),
        (FRAME, {"what_if": {"features": TABLE.drop(columns="wear")}}, "needs wear, price"),
        (FRAME, {"transitions": np.ones((5, 2))}, r"shape \(S, A, S\)"),
        (FRAME, {"discont": 0.9}, "no option 'discont'"),
        (FRAME.assign(wave="pre"), {"period": "wave", "phases": 2}, "periods have no order"),
    ],
)
def test_bad_input_names_its_cause_and_fix(choices, options, message):
    with pytest.raises(ps.InputError, match=message):
        irl(choices, **options)
