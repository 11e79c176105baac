"""The benchmark's own logic. Nothing here needs a peer or depends on a time."""

import click
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from bench import formats, names, run, tables
from bench.data import Data, Scratch
from bench.goals import Goal
from bench.lines import LINES, QUESTIONS, bulk
from bench.lines.line import CompoundLine, WorkloadLine
from bench.results import Results, ratio
from bench.timing import Rounds, race


@pytest.fixture
def data(tmp_path):
    return Data.generate("rows", 0.001, Scratch(tmp_path / "kept", tmp_path / "fresh"))


def turns(contenders, rounds):
    taken = []

    def contender(name):
        return lambda number: taken.append(f"{name}{number}") or {"time": number}

    measurement = race({name: contender(name) for name in contenders}, rounds)
    return " ".join(taken), measurement


def test_the_order_reverses_after_every_round():
    taken, measurement = turns("ab", Rounds(3))
    assert taken == "a0 b0 b1 a1 a2 b2"
    assert measurement == {"time": {"a": [0, 1, 2], "b": [0, 1, 2]}}


@pytest.mark.parametrize(
    ("contenders", "judged", "expected"),
    [("abc", "c", "a0 b0 c0 c1 a1 a2 c2"), ("abc", "", "a0 b0 c0"), ("a", "", "a0 a1 a2")],
)
def test_only_contenders_without_a_goal_retire(contenders, judged, expected):
    assert turns(contenders, Rounds(3, set(judged), minimum=1, seconds=0))[0] == expected


def test_the_leader_of_a_group_does_not_retire():
    contenders = {name: lambda _, time=time: {"time": time} for time, name in enumerate("abc")}
    times = race(contenders, Rounds(3, groups=[("c", "b")], minimum=1, seconds=0))["time"]
    assert times == {"a": [0, 0, 0], "b": [1, 1, 1], "c": [2]}


def test_ratios_are_taken_within_rounds():
    assert ratio([2, 20, 3], [1, 10, 30, 99]) == 2


@pytest.mark.parametrize(
    ("goal", "workload", "verdict"),
    [
        (Goal("faster", 4, "peer"), "rows", "4× met"),
        (Goal("faster", 6, "peer", but={"images": 3}), "rows", "4× missed"),
        (Goal("faster", 6, "peer", but={"images": 3}), "images", "4× met"),
        (Goal("within", 0.25, "peer"), "rows", "0.25× met"),
        (Goal("within", 0.2, "peer"), "rows", "0.25× missed"),
        (Goal("under", 0.6), "rows", "500 ms met"),
        (Goal("under", 0.6, of="peer"), "rows", "2 s missed"),
    ],
)
def test_verdicts(goal, workload, verdict):
    samples = {names.OURS: [0.5], "peer": [2], "slow peer": [5]}
    assert goal.verdict({"time": samples}, workload).startswith(f"{verdict}: ")


def test_a_verdict_names_the_best_peer_and_judges_the_floor():
    samples = {names.OURS: [6], "a": [4], "b": [2], names.FLOOR: [1]}
    assert Goal("within", 1, ("a", "b")).verdict({"time": samples}, "rows") == (
        "3× missed: time at most 1× that of b, the best peer; floor 0.5× met"
    )


def test_goals_name_real_workloads():
    for line in (line for line in LINES.values() if not isinstance(line, CompoundLine)):
        for goal in line.goals:
            assert {*goal.but, *goal.only} <= set(getattr(line, "workloads", ()))


def test_no_two_lines_share_a_name():
    assert len(LINES) == sum(len(question.lines) for question in QUESTIONS)


@pytest.mark.parametrize(
    "wrong",
    [
        {"x": [[1, 2], [4]]},
        {"x": [[1], [2, 3]]},
        {"x": [[1.0, 2.0], [3.0]]},
        {"x": [[1, 2]]},
        {"y": [[1, 2], [3]]},
    ],
)
def test_the_check_sees_any_difference_but_layout(wrong):
    expected = pa.table({"x": [[1, 2], [3]]})
    tables.check_equal(expected.cast(pa.schema({"x": pa.large_list(pa.int64())})), expected, "")
    with pytest.raises(tables.WrongResultError):
        tables.check_equal(pa.table(wrong), expected, "")


def test_a_wrong_result_is_never_timed(data, monkeypatch):
    monkeypatch.setattr(formats.OURS, "scan", lambda path: data.table[::-1])
    with pytest.raises(tables.WrongResultError, match="snapshot returned other values"):
        bulk.scan(data, Rounds(1), formats=[formats.OURS])


def test_indices_are_new_in_each_round_and_distinct_in_a_request(data):
    first = data.draw(0, 4, 256)
    assert np.array_equal(first, data.draw(0, 4, 256))
    assert not np.array_equal(first, data.draw(1, 4, 256))
    assert [len(set(request)) for request in first] == [256] * 4


def test_only_the_files_of_peers_are_kept(data):
    assert formats.IPC.file(data).is_relative_to(data.scratch.kept)
    assert formats.OURS.file(data).is_relative_to(data.scratch.fresh)


def test_selecting_lines():
    assert run.select(["fetch-*", "import"], ["rows"]) == ["fetch-zstd", "fetch-raw", "import"]
    assert "import" in run.select([], [])
    assert "import" not in run.select([], ["rows"])
    with pytest.raises(click.UsageError, match="no line matches 'tak'"):
        run.select(["tak"], [])


def test_a_rerun_replaces_only_its_own_figures(tmp_path, monkeypatch):
    path = tmp_path / "results.json"

    def rerun(workload, measure, scale="0.001"):
        monkeypatch.setitem(LINES, "cold-scan", WorkloadLine("", measure))
        options = ["--only=cold-scan", f"--workload={workload}", f"--scale={scale}"]
        status = CliRunner().invoke(run.main, [*options, f"--results={path}"]).exit_code
        stored = Results.load(path).lines["cold-scan"]
        return status, {name: each["time"]["a"] for name, each in stored.items()}

    def taking(seconds):
        return lambda data, rounds: {"time": {"a": [seconds]}}

    assert rerun("rows", taking(1)) == (0, {"rows": [1]})
    assert rerun("embeddings", taking(2)) == (0, {"rows": [1], "embeddings": [2]})
    assert rerun("rows", taking(3)) == (0, {"rows": [3], "embeddings": [2]})
    assert rerun("rows", taking(4), scale="0.002") == (2, {"rows": [3], "embeddings": [2]})
    assert rerun("rows", lambda data, rounds: 1 / 0) == (1, {"embeddings": [2]})
