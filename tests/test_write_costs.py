"""Work that must not grow with the width of a record or the age of a snapshot."""

import pytest

import snapshot
from snapshot._model.python import encode
from snapshot._storage.local import LocalFolder
from snapshot.errors import LimitError
from tests.support import assert_same


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.parametrize(
    "stages",
    [(None, 1.0), (1.0, None), ([1], [1, 2]), ([], [[1]], [[1], [2]], None, [[1, 2], [3]])],
)
@pytest.mark.parametrize("in_list", [False, True])
def test_loosening_a_field_leaves_the_others_alone(tmp_path, monkeypatch, stages, in_list):
    width = 40
    records = [{f"f{n}": stages[0] for n in range(width)}]
    records += [records[0] | {f"f{n}": stage} for stage in stages[1:] for n in range(width)]
    records = [[record] for record in records] if in_list else records
    made = count_calls(monkeypatch, encode, "encoder_for")
    snapshot.write(tmp_path / "inferred", records)
    assert len(made) < 5 * width * len(stages)
    inferred = snapshot.open(tmp_path / "inferred")
    snapshot.write(tmp_path / "given", records, schema=inferred.schema)
    assert_same(list(inferred), list(snapshot.open(tmp_path / "given")))


def test_too_many_fields_are_refused_before_they_are_all_seen(tmp_path):
    record = (None,) * 100_000
    for _ in range(40):
        record = (record, record)
    with snapshot.Writer(tmp_path) as writer:
        with pytest.raises(LimitError, match="more than 200000 fields"):
            writer.write(record)
        with pytest.raises(LimitError, match="more than 200000 fields"):
            writer.write_batch(([1],) * 5_000_000)


def test_a_keyed_append_does_not_look_into_committed_runs(tmp_path, monkeypatch):
    listed, costs = count_calls(monkeypatch, LocalFolder, "entries"), []
    for number in range(6):
        listed.clear()
        snapshot.write(tmp_path, [number], mode="append", resume=f"day {number}")
        costs.append(len(listed))
    assert len(set(costs[1:])) == 1
