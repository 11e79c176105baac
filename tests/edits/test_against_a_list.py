"""Random edits, after each of which every way of reading must agree with a list of records."""

import pickle
from datetime import timedelta
from itertools import count
from random import Random

import numpy as np
import pyarrow.compute as pc
import pytest

import snapshot
from snapshot.errors import NotFoundError
from tests.support import assert_same

NAMES = "abcdef"
KINDS = {
    "number": np.int64,
    "text": lambda n: f"text {n}" * (n % 3),
    "vector": lambda n: np.full(3, n, np.float32),
    "tokens": lambda n: np.arange(n % 5, dtype=np.int32) + n,
    "optional": lambda n: np.int64(n) if n % 4 else None,
    "nested": lambda n: {"x": np.int64(n), "y": (b"%d" % n,)},
}


class Model:
    """Does each operation to the snapshot and to a list."""

    def __init__(self, path, seed):
        self.path, self.random, self.fresh = path, Random(seed), count(1)
        self.kinds = {"a": "number", "b": "text"}
        self.records = self.make(self.kinds, 30)
        snapshot.write(path, self.records, **self.sizes())
        self.revisions = {1: (self.kinds, self.records)}

    def sizes(self):
        shard_bytes = self.random.choice([1, 1500, 60_000])
        return {"max_batch_bytes": self.random.choice([100, 300]), "max_shard_bytes": shard_bytes}

    def make(self, kinds, length):
        return [{n: KINDS[k](next(self.fresh)) for n, k in kinds.items()} for _ in range(length)]

    def some_rows(self):
        length = len(self.records)
        if self.random.random() < 0.3:
            return list(range(*sorted(self.random.choices(range(length + 1), k=2))))
        return self.random.sample(range(length), min(length, self.random.randrange(5)))

    def some_names(self):
        return self.random.sample(list(self.kinds), self.random.randint(1, min(len(self.kinds), 2)))

    def add_fields(self, edit):
        if self.records:
            kinds = {name: self.random.choice(list(KINDS)) for name in self.random.sample(NAMES, 2)}
            values = self.make(kinds, len(self.records))
            edit.add_fields(values, replace=True)
            self.kinds = self.kinds | kinds
            self.records = [old | new for old, new in zip(self.records, values, strict=True)]

    def drop_fields(self, edit):
        if len(names := self.some_names()) < len(self.kinds):
            edit.drop_fields(*names)
            self.change_keys(lambda d: {n: value for n, value in d.items() if n not in names})

    def rename_fields(self, edit):
        names = dict(zip(self.kinds, self.random.sample(NAMES, len(self.kinds)), strict=True))
        edit.rename_fields(names)
        self.change_keys(lambda d: {names[name]: value for name, value in d.items()})

    def change_keys(self, change):
        self.kinds, self.records = change(self.kinds), list(map(change, self.records))

    def delete(self, edit):
        rows = self.some_rows()
        assert edit.delete(rows) == len(rows)
        self.records = [record for n, record in enumerate(self.records) if n not in rows]

    def update(self, edit):
        rows, names = self.some_rows(), self.some_names()
        values = self.make({name: self.kinds[name] for name in names}, len(rows))
        edit.update(rows, {name: [value[name] for value in values] for name in names})
        changes = dict(zip(rows, values, strict=True))
        self.records = [record | changes.get(n, {}) for n, record in enumerate(self.records)]

    def compact(self, edit):
        edit.compact()

    def restore(self, edit):
        edit.restore(number := self.random.choice(list(self.revisions)))
        self.kinds, self.records = self.revisions[number]

    def step(self):
        operations = [self.add_fields, self.drop_fields, self.rename_fields, self.delete]
        operations += [self.delete, self.update, self.update, self.compact, self.restore]
        if self.random.random() < 0.25:
            added = self.make(self.kinds, 8)
            snapshot.write(self.path, added, mode="append", **self.sizes())
            self.records = self.records + added
        else:
            with snapshot.edit(self.path, **self.sizes()) as edit:
                for operation in self.random.choices(operations, k=self.random.randint(1, 3)):
                    operation(edit)
                assert_same(list(edit.snapshot), self.records)
        self.revisions[snapshot.open(self.path).revision] = self.kinds, self.records


def assert_reads_as(snap, kinds, records, random):
    length = len(records)
    assert len(snap) == snap.metadata.num_elements == length
    assert_same(list(snap), records)
    assert_same([snap[n] for n in range(length)], records)
    assert all(list(snap[n]) == list(kinds) for n in range(min(length, 3)))
    if not records:
        return
    picked = random.choices(range(length), k=9)
    assert_same(pickle.loads(pickle.dumps(snap)).__getitems__(picked), [records[n] for n in picked])
    start, stop = sorted(picked[:2])
    assert_same(snap[start:stop], snap.take(range(start, stop)))
    names = random.sample(list(kinds), random.randint(1, len(kinds)))
    chosen = [{name: record[name] for name in names} for record in records[start:]]
    assert_same(list(snap.select(*names).subset(slice(start, None))), chosen)
    for name, kind in kinds.items():
        values = [record[name] for record in records]
        if kind == "tokens":
            assert snap.lengths(name).tolist() == list(map(len, values))
            assert_same(snap.tensor(start, name)[:], values[start])
    if numbers := [name for name, kind in kinds.items() if kind == "number"]:
        first, last, known = numbers[0], numbers[-1], records[start]
        found = snap.filter((pc.field(first) >= known[first]) & (pc.field(last) <= known[last]))
        expected = [r[first] >= known[first] and r[last] <= known[last] for r in records]
        assert found.indices.tolist() == np.flatnonzero(expected).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_edits_reads_like_a_list(path, scratch, seed):
    model, random = Model(path, seed), Random(seed)
    for _ in range(10):
        model.step()
        assert_reads_as(snapshot.open(path), model.kinds, model.records, random)
    history = snapshot.history(path)
    assert {r.number: r.num_records for r in history} == {
        number: len(records) for number, (_, records) in model.revisions.items()
    }
    for number, (_, records) in model.revisions.items():
        assert_same(list(snapshot.open(path, revision=number)), records)

    snapshot.tag(path, "kept", tagged := random.choice(history).number)
    snapshot.gc(path, older_than=timedelta(0))
    assert {r.number for r in snapshot.history(path)} == {tagged, history[-1].number}
    assert_reads_as(snapshot.open(path, revision="kept"), *model.revisions[tagged], random)
    for number in model.revisions.keys() - {tagged, history[-1].number}:
        with pytest.raises(NotFoundError, match="removed by gc"):
            snapshot.open(path, revision=number)

    report = snapshot.validate(path)
    assert (report.problems, report.num_records) == ((), len(model.records))
    (path / "snapshot.metadata").unlink()
    assert snapshot.recover(path, scratch / "saved").ok
    assert_same(list(snapshot.open(scratch / "saved")), model.records)
