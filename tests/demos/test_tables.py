"""CSV, TSV and Parquet."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from psistar.demos import End, load_demos
from psistar.demos.tables import read_table
from psistar.errors import InputError

HEADER = "episode,t,x,v,u"
ROWS = [f"{episode},{t},{100 * episode + t}.5,-0.25,{t / 4}" for episode in range(3) for t in range(4)]
X = [100 * episode + t + 0.5 for episode in range(3) for t in range(4)]


def assert_is_the_log(demos):
    assert demos.observations.tolist() == [[x, -0.25] for x in X]
    assert demos.actions.ravel().tolist() == [0, 0.25, 0.5, 0.75] * 3
    assert demos.episodes.steps.tolist() == [4, 4, 4]
    assert demos.successors()[1][:, 0].tolist() == [x for x in X if x % 100 > 1]


def test_a_shuffled_log_loads_with_no_options_and_says_what_was_guessed(text_file):
    demos = load_demos(text_file(HEADER, *random.Random(0).sample(ROWS, 12)))
    assert_is_the_log(demos)
    for guess in ("observations from x, v", "actions from u", "time from t", "Sorted"):
        assert guess in " ".join(demos.notes)


def each_line(change):
    return [change(line) for line in (HEADER, *ROWS)]


SPELLINGS = {
    "tabs": each_line(lambda line: line.replace(",", "\t")),
    "spaces": each_line(lambda line: line.replace(",", " ")),
    "aligned": each_line(lambda line: "".join(cell.rjust(9) for cell in line.split(","))),
    "savetxt": ["# " + HEADER.replace(",", " "), *(row.replace(",", " ") for row in ROWS)],
    "decimal commas": each_line(lambda line: line.replace(",", ";").replace(".", ",")),
    "padded": each_line(lambda line: line.replace(",", " , ")),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "capitals": each_line(str.upper),
    "byte-order mark": ["\ufeff" + HEADER, *ROWS],
    "title": ["Pendulum log, second try", "", HEADER, *ROWS],
    "spreadsheet title": ["Pendulum log,,,,", ",,,,", HEADER, *ROWS],
    "units": [HEADER, "-,s,m,1/s,N", *ROWS],
    "true minus signs": [HEADER + ",who", *(row.replace("-", "−") + ",Zoë" for row in ROWS)],
    "remarks that begin with a digit": [
        HEADER + ",note",
        ROWS[0] + ",2nd try",
        *(row + ",ok" for row in ROWS[1:]),
    ],
    "empty rows": ["", HEADER, "", *ROWS[:5], ",,,,", "  ", *ROWS[5:], ",,", ""],
    "row index": ["," + HEADER, *(f"{index},{row}" for index, row in enumerate(ROWS))],
    "remarks": [HEADER + ",remark", ROWS[0] + ',"two\nlines, here"', *(row + "," for row in ROWS[1:])],
    "text ids": [HEADER, *(f"run{8 + int(row[0])}{row[1:]}" for row in reversed(ROWS))],
    "timestamps": [HEADER, *(f"{row[0]},2024-05-01 10:00:0{row[2:]}" for row in reversed(ROWS))],
    "restarting clock": each_line(lambda line: line.partition(",")[2]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_reads_the_same(text_file, spelling):
    end = "\r\n" if len(spelling) % 2 else "\n"
    assert_is_the_log(load_demos(text_file(*SPELLINGS[spelling], name="log [1]'s.csv", end=end)))


@pytest.mark.parametrize("top", [['"Pendulum\nlog",,,,', HEADER], ['episode,t,x,"v\n(m/s)",u']])
def test_a_line_break_in_a_cell_above_the_rows_costs_no_row(text_file, top):
    assert_is_the_log(load_demos(text_file(*top, *ROWS)))


@pytest.mark.parametrize("ends", [("\n", "\r\n"), ("\r\n", "\n")])
@pytest.mark.parametrize("change", [1, 2, 8])
def test_mixed_line_ends_are_read(text_file, ends, change):
    lines = ["Pendulum log", HEADER, *ROWS]
    path = text_file(*(line + ends[index >= change] for index, line in enumerate(lines)), end="")
    assert_is_the_log(load_demos(path))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,9,3", "line 7 has too few cells"),
        ("1,9,3,4,5,6", "line 7 has too many cells"),
        ("1,9,fast,4,5", "'x' has 'fast' in line 7"),
        ("1,9,nan,4,5", "'x' has 'nan' in line 7"),
        ("1,9,,4,5", "'x' is empty in line 7"),
        ('1,9,"1,234",4,5', "'1,234' in line 7.*ambiguous"),
        ('1,9,"1,200.5",4,5', "'1,200.5' in line 7.*has a thousands mark"),
        ('1,9,"-1.200,5",4,5', "'-1.200,5' in line 7.*has a thousands mark"),
        (ROWS[0], "Line 2 and line 7 have the same episode and time"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(text_file, row, message):
    with pytest.raises(InputError, match=f"steps.csv: .*{message}"):
        load_demos(text_file(HEADER, *ROWS[:4], "", row, *ROWS[4:]))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, *ROWS, "1,2,3,4,5,6"], "line 14 has too many cells"),
        ([HEADER, *ROWS, "2,4,20"], "line 14 .*cut short"),
        (["1.5 2.5", "1.5 2.5 3.5", "1.5 2.5 3.5"], "line 1 has too few cells"),
        (["0,0,fast,1,2", *ROWS], "'fast' in line 1"),
        (["obs,action,note", *["1,1,a"] * 5000, '2,1,"b', "3,1,c"], "line 5002 has a stray quotation mark"),
        (["t,x,v,u", *ROWS], "Line 1 has fewer cells than the rows"),
        (["action", "1,5", "0,5"], "Line 1 has fewer cells than the rows"),
        ([HEADER], "no rows"),
        (["x,v,action", "(3.5),1,0"], r"'x' has '\(3.5\)'"),
        (["x,v,action", "12 m,1,0"], "'x' has '12 m'"),
        (["x,v,action", "NA,NA,NA", "1,1,0"], "'NA' in line 2"),
        (['{"x": "n/a", "v": 1}', '{"x": 2.5, "v": 1}'], "'x' has 'n/a' in row 1"),
        (["\0".join("x,v,action"), "\0".join("1,1,0")], "UTF-16 with no byte-order mark"),
        (["obs,obs,action", "1,2,3"], "Two columns are called 'obs'"),
        (["obs,action,done", "1,2,3"], "'done' has 3 in line 2"),
        (["name,action", "a,1"], "no observations among the columns name, action"),
        (["episode,obs,action", "0,1,1", "1,2,1", "0,3,1"], "line 4 also has rows further up"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text_file, lines, message):
    with pytest.raises(InputError, match=message):
        load_demos(text_file(*lines))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8", "cp1252"])
def test_another_encoding_is_read(text_file, encoding):
    demos = load_demos(text_file("höhe,action,who", "1.5,1,Zoë", "2.5,1,Al", encoding=encoding))
    assert (demos.columns, demos.observations.tolist()) == (("höhe",), [[1.5], [2.5]])


def test_a_fraction_far_down_a_column_of_integers_is_not_rounded(text_file):
    assert load_demos(text_file("obs,action", *["1,1"] * 30_000, "1,1.5")).actions[-1] == 1.5


def test_numbered_columns_go_by_number_and_unused_ones_are_noted(text_file):
    header = "Obs 10,obs_2,next_obs_2,next_obs_10,action_0,action_prob,Reward,Done"
    demos = load_demos(text_file(header, "1,2,3,4,5,0.5,7,TRUE"))
    assert (demos.observations.tolist(), demos.next_observations.tolist()) == ([[2, 1]], [[3, 4]])
    assert (demos.actions.tolist(), demos.episodes.ends.tolist()) == ([5], [End.TERMINATED])
    assert "Did not use the columns action_prob." in demos.notes


def test_the_user_names_columns_by_name_or_pattern(text_file):
    path = text_file("q1,q2,speed,gas,next_speed", "1,2,3,4,5")
    assert load_demos(path, observations=["speed", "q*"], actions="GAS").observations.tolist() == [[3, 1, 2]]
    assert load_demos(path, observations="speed", actions="gas").next_observations.tolist() == [5]
    with pytest.raises(InputError, match="--actions names 'brake', but the columns are q1, q2"):
        load_demos(path, actions="brake")


def test_cells_may_hold_lists(text_file):
    path = text_file("obs,action", '"[0.5, -1e-2]",1', "[ 2.  3. ],0")
    assert load_demos(path).observations.tolist() == [[0.5, -0.01], [2, 3]]
    with pytest.raises(InputError, match="line 3, where a list of 2"):
        load_demos(text_file("obs,action", "[1 2],1", "[1 2 3],0"))


def test_a_missing_step_is_never_bridged(text_file):
    demos = load_demos(text_file(HEADER, *ROWS[:2], *ROWS[3:]))
    assert demos.successors()[1][:, 0].tolist() == [1.5, 101.5, 102.5, 103.5, 201.5, 202.5, 203.5]
    assert demos.episodes.steps.tolist() == [4, 4, 4]


def test_two_bare_matrices(text_file):
    states = text_file("-0.5 1e-3", "2.5 4", name="x.txt")
    demos = load_demos(states, actions_file=text_file("0", "1"))
    assert (demos.observations.tolist(), demos.actions.tolist()) == ([[-0.5, 0.001], [2.5, 4]], [0, 1])
    assert demos.episodes is None
    with pytest.raises(InputError, match="2 rows but actions has 3"):
        load_demos(states, actions_file=text_file("0", "1", "1"))


def test_a_bare_matrix_with_decimal_commas(text_file):
    assert load_demos(text_file("-0,5;2,25", "1,5;3,0")).observations.tolist() == [[-0.5, 2.25], [1.5, 3]]


def test_a_header_of_column_numbers_is_not_a_row(text_file):
    assert load_demos(text_file(",0,1", "0,0.5,1.5", "1,2.5,3.5")).observations.tolist() == [
        [0.5, 1.5],
        [2.5, 3.5],
    ]


def test_a_table_gives_text_and_numbers_by_any_case(text_file):
    table = read_table(text_file("Choices", "Bus Id,Choice,Miles", "007,keep,1.5", "", "008, replace ,2"))
    assert (table.names, len(table), table.find("bus_id"), table.find("fare")) == (
        ("Bus Id", "Choice", "Miles"),
        2,
        "Bus Id",
        None,
    )
    assert (table.text("bus id").tolist(), table.text("CHOICE").tolist()) == (
        ["007", "008"],
        ["keep", "replace"],
    )
    assert table.numbers("miles").tolist() == [1.5, 2]
    assert table.place(1) == "line 5"
    with pytest.raises(InputError, match="no column 'fare'"):
        table.numbers("fare")


def test_an_accent_is_the_same_label_however_it_is_composed(text_file):
    assert set(read_table(text_file("n,choice", "1,caf\u00e9", "2,cafe\u0301")).text("choice")) == {"café"}


def test_parquet_keeps_its_types_and_reports_bad_rows(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"obs_0": np.float32([1, 2]), "obs_1": np.float32([3, 4]), "action": [0, 1]}), path
    )
    demos = load_demos(path)
    assert (demos.observations.dtype, demos.observations.tolist()) == (np.float32, [[1, 3], [2, 4]])
    with pytest.raises(InputError, match=r"2 rows of 3 numbers.*--max-gb"):
        load_demos(path, max_gb=1e-8)
    for bad, message in (([1.0, None], "empty in row 2"), ([[1.0], [1.0, 2.0]], "in row 2")):
        pq.write_table(pa.table({"obs": bad, "action": [0, 1]}), path)
        with pytest.raises(InputError, match=message):
            load_demos(path)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobot(tmp_path, version):
    frames = pa.table(
        {
            "observation.state": pa.array([[x, 0] for x in (0, 1, 2, 100, 101)], pa.list_(pa.float32())),
            "observation.images.top": [{"bytes": b"", "path": "a.png"}] * 5,
            "action": pa.array([[1, 2]] * 5, pa.list_(pa.float32(), 2)),
            "episode_index": [0, 0, 0, 1, 1],
            "frame_index": [0, 1, 2, 0, 1],
            "timestamp": [0, 0.1, 0.2, 0, 0.1],
            "next.reward": [0, 1, 1, 0, 1],
            "next.done": [False, True, True, False, True],
        }
    )
    files = (
        {"file-000": frames}
        if version == "v3.0"
        else {"episode_000000": frames[:3], "episode_000001": frames[3:]}
    )
    (tmp_path / "data/chunk-000").mkdir(parents=True)
    for name, table in files.items():
        pq.write_table(table, tmp_path / f"data/chunk-000/{name}.parquet")
    (tmp_path / "meta").mkdir()
    info = {
        "codebase_version": version,
        "total_frames": 5,
        "features": {"observation.images.top": {"dtype": "image"}},
    }
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    demos = load_demos(tmp_path)
    assert (demos.episodes.steps.tolist(), demos.episodes.returns.tolist()) == ([3, 2], [2, 1])
    assert demos.successors()[1][:, 0].tolist() == [1, 2, 101]
    assert demos.actions.shape == (5, 2)
    assert "cameras" in demos.notes[-1]


def test_a_clock_that_jitters_still_restarts(text_file):
    times = [0.003, 0.02, 0.041, 0.06, 0.001, 0.022, 0.04, 0.061, 0.004, 0.021, 0.042]
    demos = load_demos(text_file("t,obs", *(f"{time},{row}" for row, time in enumerate(times))))
    assert (demos.observations.tolist(), demos.episodes.steps.tolist()) == (list(range(11)), [4, 4, 3])


@pytest.mark.parametrize("order", [[2, 0, 3, 1], [0, 2, 1, 3, 4, 5], [0, 2, 4, 1, 3, 5], [0, 2, 3, 4, 1, 5]])
def test_shuffled_rows_are_not_taken_for_restarts(order):
    demos = load_demos({"obs": order, "t": order})
    assert (demos.observations.tolist(), len(demos.episodes)) == (sorted(order), 1)


def test_long_runs_of_digits_that_end_in_a_letter_are_text(text_file):
    path = text_file(f"obs_0,action,note_{'1' * 60}x", f"1,2,{'1' * 100_000}x", "3,4,x")
    assert load_demos(path).actions.tolist() == [2, 4]


@pytest.mark.parametrize(("rows", "cell"), [(100_000, "a"), (1000, "a" * 2000)], ids=["many", "long"])
def test_text_in_parquet_is_held_to_the_size_limit(tmp_path, rows, cell):
    pq.write_table(pa.table({"state": pa.repeat(cell, rows)}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"rows of 'state'.*over the limit"):
        read_table(tmp_path / "a.parquet", max_gb=1e-3).text("state")


def test_one_number_is_no_file_of_actions(text_file, tmp_path):
    np.save(tmp_path / "u.npy", 1.0)
    with pytest.raises(InputError, match=r"u\.npy: This is a single number"):
        load_demos(text_file("obs", "1", "2"), actions_file=tmp_path / "u.npy")
