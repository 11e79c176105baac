"""Changing a data set in place, and reading it afterwards."""

import os
import shutil
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import snapshot
from bench import disk, names, tables
from bench.data import Data, Indices, Scratch
from bench.dataset_peers import lance_folder, open_lance
from bench.formats import OURS
from bench.goals import Goal
from bench.lines.access import CHECK_SEED, TAKE_SIZE, serving
from bench.lines.bulk import reading
from bench.lines.line import Question, StandaloneLine, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, race
from bench.workloads import samples

_FIELD_ALONE, _COMPACTED = "the field alone", "after compact"
_TENTH = "a tenth as many appends"
_EMBEDDING_SIZE, _NUM_CHANGED = 128, 100
_APPENDS, _APPENDED_RECORDS = 1_000, 10
_FETCHES, _TAKES = 2_000, 16
_ROUNDS, _SLOW_ROUNDS = 5, 2

Change = Callable[[Path], object]


def add_field(data: Data, rounds: Rounds) -> Measurement:
    values = np.random.default_rng(1).standard_normal((len(data), _EMBEDDING_SIZE), np.float32)
    added = tables.from_columns({"embedding": values})
    changes = {
        names.OURS: _editing(lambda edit: edit.add_fields(added)),
        names.LANCE: lambda path: open_lance(path).add_columns(added.to_reader()),
        _FIELD_ALONE: lambda path: snapshot.write(path / "alone", added),
    }
    expected = data.table.append_column("embedding", added["embedding"])
    return _race_changes(data, rounds, changes, expected)


def drop_field(data: Data, rounds: Rounds) -> Measurement:
    changes = {
        names.OURS: _editing(lambda edit: edit.drop_fields("score")),
        names.LANCE: lambda path: open_lance(path).drop_columns(["score"]),
    }
    return _race_changes(data, rounds, changes, data.table.drop_columns("score"))


def rename_field(data: Data, rounds: Rounds) -> Measurement:
    changes = {
        names.OURS: _editing(lambda edit: edit.rename_fields({"label": "kind"})),
        names.LANCE: lambda path: open_lance(path).alter_columns({"path": "label", "name": "kind"}),
    }
    return _race_changes(data, rounds, changes, data.table.rename_columns({"label": "kind"}))


def delete(data: Data, rounds: Rounds) -> Measurement:
    rows = _some_rows(data, _NUM_CHANGED)
    return _race_changes(data, rounds, _deletions(data, rows), _without(data.table, rows))


def restore(data: Data, rounds: Rounds) -> Measurement:
    changes = {
        names.OURS: _editing(lambda edit: edit.restore(1)),
        names.LANCE: lambda path: open_lance(path).checkout_version(1).restore(),
    }
    first = _deletions(data, _some_rows(data, _NUM_CHANGED))
    return _race_changes(data, rounds, changes, data.table, first)


def update(data: Data, rounds: Rounds) -> Measurement:
    rows, labels = _some_rows(data, _NUM_CHANGED), data.columns["label"].copy()
    labels[rows] = 0
    changes = {
        names.OURS: _editing(lambda edit: edit.update(rows, {"label": labels[rows]})),
        names.LANCE: lambda path: open_lance(path).update({"label": "0"}, _condition(data, rows)),
        _FIELD_ALONE: lambda path: snapshot.write(path / "alone", pa.table({"label": labels})),
    }
    expected = data.table.drop_columns("label").append_column("label", pa.array(labels))
    return _race_changes(data, rounds, changes, expected)


def compact(data: Data, rounds: Rounds) -> Measurement:
    def compact_lance(path: Path) -> None:
        open_lance(path).optimize.compact_files(materialize_deletions_threshold=0)

    rows = _some_rows(data, len(data) // 100)
    changes = {names.OURS: _editing(snapshot.Edit.compact), names.LANCE: compact_lance}
    expected, first = _without(data.table, rows), _deletions(data, rows)
    return _race_changes(data, rounds.at_most(_SLOW_ROUNDS), changes, expected, first)


def _editing(operation: Callable[[snapshot.Edit], object]) -> Change:
    def change(path: Path) -> None:
        with snapshot.edit(path) as edit:
            operation(edit)

    return change


def _some_rows(data: Data, count: int) -> Indices:
    return np.sort(data.draw(0, 1, count)[0])


def _condition(data: Data, rows: Indices) -> str:
    return f"id IN ({', '.join(map(str, data.columns['id'][rows]))})"


def _deletions(data: Data, rows: Indices) -> dict[str, Change]:
    condition = _condition(data, rows)
    return {
        names.OURS: _editing(lambda edit: edit.delete(rows)),
        names.LANCE: lambda path: open_lance(path).delete(condition),
    }


def _without(table: pa.Table, rows: Indices) -> pa.Table:
    return table.filter(~np.isin(np.arange(len(table)), rows))


def _copy(data: Data, name: str, target: Path) -> None:
    """Neither library changes a file, so links will do."""
    source = lance_folder(data) if name == names.LANCE else OURS.file(data)
    shutil.copytree(source, target, copy_function=os.link)


def _race_changes(
    data: Data,
    rounds: Rounds,
    changes: dict[str, Change],
    expected: pa.Table,
    first: dict[str, Change] | None = None,
) -> Measurement:
    """Time each change on a new copy, to which `first` has been done."""

    def run(name: str, number: int) -> dict[Metric, float]:
        path = data.scratch.output("edited")
        if name == _FIELD_ALONE:
            path.mkdir()
        else:
            _copy(data, name, path)
        if first:
            first[name](path)
        disk.sync(path)
        disk.warm(path)
        before = disk.size(path)
        figures = clock(partial(_synced, changes[name], path))
        figures["size"] = disk.size(path) - before
        if number == 0 and name != _FIELD_ALONE:
            _check(path, name, expected)
        disk.remove(path)
        return figures

    return race({name: partial(run, name) for name in changes}, rounds.at_most(_ROUNDS))


def _synced(change: Change, path: Path) -> None:
    change(path)
    disk.sync(path)


def _check(path: Path, name: str, expected: pa.Table) -> None:
    found = open_lance(path).to_table() if name == names.LANCE else snapshot.open(path).to_arrow()
    if not found["id"].equals(expected["id"]) and name == names.LANCE:
        found = found.sort_by("id")  # it moves updated records to the end
    tables.check_equal(found, expected, name)


def read_edited(data: Data, rounds: Rounds, *, way: str) -> Measurement:
    rng = np.random.default_rng(2)
    added = pa.table({name: rng.random(len(data), np.float32) for name in "abc"})
    rows = _some_rows(data, len(data) // 100)
    paths = {
        name: _edited(data, name, added, rows) for name in (names.OURS, _COMPACTED, names.LANCE)
    }
    whole = data.table
    for field in added.column_names:
        whole = whole.append_column(field, added[field])
    expected = _without(whole, rows)

    def requests(seed: int) -> list[Any]:
        shape = (_TAKES, TAKE_SIZE) if way == "take" else _FETCHES
        drawn = np.random.default_rng(seed).integers(len(expected), size=shape)
        return list(drawn) if way == "take" else drawn.tolist()

    def contender(name: str, path: Path) -> Contender:
        sample = np.random.default_rng(CHECK_SEED).integers(len(expected), size=4_096)
        if name == names.LANCE:
            lance = open_lance(path)
            tables.check_equal(lance.take(sample), expected.take(sample), name)
            scan, serve = lance.to_table, lambda indices: lance.take(np.atleast_1d(indices))
        else:
            snap = snapshot.open(path)
            OURS.check_taken(snap[sample], expected.take(sample))
            scan, serve = snap.to_arrow, snap.__getitem__
        return reading(scan, path, disk.warm) if way == "scan" else serving(serve, requests, path)

    return race({name: contender(name, path) for name, path in paths.items()}, rounds)


def _edited(data: Data, name: str, added: pa.Table, deleted: Indices) -> Path:
    def write(path: Path) -> None:
        _copy(data, name, path)
        for field in map(added.select, [[field] for field in added.column_names]):
            if name == names.LANCE:
                open_lance(path).add_columns(field.to_reader())
            else:
                with snapshot.edit(path) as edit:
                    edit.add_fields(field)
        _deletions(data, deleted)[names.LANCE if name == names.LANCE else names.OURS](path)
        if name == _COMPACTED:
            _editing(snapshot.Edit.compact)(path)
            snapshot.gc(path, older_than=timedelta(0))

    return data.scratch.file(f"edited, {name}", write, keep=False)


def small_appends(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    import lance

    count = max(int(_APPENDS * scale), 10)
    whole = tables.from_columns(samples(count * _APPENDED_RECORDS / 500_000))

    def run(name: str, number: int) -> dict[Metric, float]:
        table = whole.slice(0, len(whole) // 10) if name == _TENTH else whole
        pieces = [
            table.slice(n, _APPENDED_RECORDS) for n in range(0, len(table), _APPENDED_RECORDS)
        ]
        path = scratch.output("appended")

        def append_all() -> None:
            for piece in pieces:
                if name == names.LANCE:
                    lance.write_dataset(piece, path, mode="append" if path.exists() else "create")
                else:
                    snapshot.write(path, piece, mode="append")

        figures = clock(append_all, per=len(pieces))
        figures["size"] = disk.size(path) / len(pieces)
        _check(path, name, table)
        disk.remove(path)
        return figures

    contenders: dict[str, Contender] = {
        name: partial(run, name) for name in (names.OURS, names.LANCE, _TENTH)
    }
    contenders[names.FLOOR] = lambda _: _bare_commits(scratch.output("bare"), count // 10)
    return race(contenders, rounds.at_most(1))  # a round is already a thousand commits


def _bare_commits(path: Path, count: int) -> dict[Metric, float]:
    """The least that a durable append does: sync a new file and its name, then the metadata's."""
    contents = bytes(_APPENDED_RECORDS << 10)

    def commit_all() -> None:
        for number in range(count):
            (shard := path / str(number)).write_bytes(contents)
            disk.sync(shard)
            with (staged := path / "staged").open("wb", buffering=0) as file:
                file.write(contents)
                os.fsync(file.fileno())
            staged.replace(path / "metadata")
            os.fsync(folder)

    path.mkdir()
    folder = os.open(path, os.O_RDONLY)
    try:
        return clock(commit_all, per=count)
    finally:
        os.close(folder)
        disk.remove(path)


def _line(title: str, measure: Callable[[Data, Rounds], Measurement], *goals: Goal) -> WorkloadLine:
    return WorkloadLine(title, measure, goals, ("samples",))


_NO_SLOWER = Goal("within", 1, names.LANCE)
_ONLY_THE_FIELD = Goal("within", 1.01, _FIELD_ALONE, metric="size")
_ONLY_METADATA = Goal("under", 0.05), Goal("under", 64 << 10, metric="size")
_READS = {"scan": "Read all to Arrow", "fetch": "One random record", "take": "256 random records"}

QUESTIONS = (
    Question(
        "How much does an edit cost?",
        {
            "edit-add": _line("Add a field of 128 floats", add_field, _NO_SLOWER, _ONLY_THE_FIELD),
            "edit-drop": _line("Drop a field", drop_field, *_ONLY_METADATA),
            "edit-rename": _line("Rename a field", rename_field, *_ONLY_METADATA),
            "edit-delete": _line("Delete 100 records", delete, *_ONLY_METADATA),
            "edit-restore": _line("Restore a revision", restore, *_ONLY_METADATA),
            "edit-update": _line("Update the labels of 100 records", update, _ONLY_THE_FIELD),
            "edit-compact": _line("Compact, with 1% deleted", compact),
            **{
                f"edited-{way}": _line(
                    f"{title}, after three added fields and 1% deleted",
                    partial(read_edited, way=way),
                    Goal("within", 1.25, _COMPACTED),
                )
                for way, title in _READS.items()
            },
            "appends": StandaloneLine(
                "Each of 1,000 appends of ten records",
                small_appends,
                (_NO_SLOWER, Goal("within", 1.25, _TENTH, metric="size")),
            ),
        },
        "Size is what a change adds to the folder. An edit's time includes opening the data set "
        "and syncing its files. Lance finds the records to delete or update by their ids, and "
        "snapshot by their indices. Each of snapshot's appends is synced, and none of Lance's is.",
    ),
)
