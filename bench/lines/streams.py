"""Record by record and batch by batch, as a pipeline writes and a training loop reads."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

import snapshot
from bench import disk, names, tables, tf_data
from bench.data import Data
from bench.formats import OURS
from bench.goals import Goal
from bench.limits import bare_of
from bench.lines.bulk import read_limits, writing
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.tf_data import BATCH_SIZE
from bench.tf_floor import Floor
from bench.timing import Contender, Rounds, clock, drain, race

# TensorFlow would take minutes over a whole workload, so both sides get only its first records.
_MAX_BYTES = 48 << 20
_MAX_WRITTEN, _MAX_ITERATED, _MAX_BATCHED = 100_000, 5_000, 50_000
_SLOW_ROUNDS = 5
# Every batch of a global shuffle costs the same, and `rows` has thousands.
_MAX_GLOBALLY_SHUFFLED = 50 * BATCH_SIZE


def write_records(data: Data, rounds: Rounds) -> Measurement:
    data = data.head(_MAX_WRITTEN, _MAX_BYTES)
    records, dataset = list(data.records()), tf_data.in_memory(data)

    def write(path: Path) -> None:
        with snapshot.Writer(path) as writer:
            for record in records:
                writer.write(record)

    ours = data.scratch.file("one-by-one", write, keep=False)
    tables.check_equal(OURS.scan(ours), data.table, names.OURS)
    _checked_batches(data, "none")
    writes: dict[str, Callable[[Path], object]] = {
        names.OURS: write,
        names.TENSORFLOW: lambda path: dataset.save(str(path)),
        names.BARE_ZSTD: bare_of(data).write,
    }
    return race({name: writing(w, data, per=len(data)) for name, w in writes.items()}, rounds)


def iterate(data: Data, rounds: Rounds) -> Measurement:
    data = data.head(_MAX_ITERATED, _MAX_BYTES)
    ours, theirs = OURS.file(data), tf_data.folder(data, "none")
    iterator = tf_data.load(theirs, "none").as_numpy_iterator
    with snapshot.open(ours) as snap:
        tables.check_equal(tables.from_records(list(snap)), data.table, names.OURS)
    tables.check_equal(tables.from_records(list(iterator())), data.table, names.TENSORFLOW)
    contenders = {
        names.OURS: _passing(ours, lambda snap, _: snap, per=len(data)),
        names.TENSORFLOW: _tensorflow_passing(theirs, iterator, per=len(data)),
    }
    return race(contenders | read_limits(data, per=len(data)), rounds.at_most(_SLOW_ROUNDS))


def tensorflow_batches(data: Data, rounds: Rounds, *, codec: str) -> Measurement:
    data = data.head(_MAX_BATCHED, _MAX_BYTES)
    path, batches = tf_data.folder(data, codec), _checked_batches(data, codec)
    with snapshot.open(path) as snap:
        tables.check_equal(_to_table(snap.batches(BATCH_SIZE)), data.table, names.OURS)
    contenders = {
        names.OURS: _passing(path, lambda snap, _: snap.batches(BATCH_SIZE), per=len(data)),
        names.TENSORFLOW: _tensorflow_passing(path, batches.__iter__, per=len(data)),
        names.MEMCPY: read_limits(data, per=len(data))[names.MEMCPY],
    }
    if codec != "none":
        floor = Floor(path, codec)
        (plain,) = tf_data.folder(data, "none").rglob("*.snapshot")
        tables.check(floor.run() == plain.stat().st_size, f"bare {codec} lost bytes")
        contenders[f"bare {codec} and CRC"] = lambda _: clock(floor.run, per=len(data))
    return race(contenders, rounds.at_most(_SLOW_ROUNDS))


def shuffle(data: Data, rounds: Rounds) -> Measurement:
    path = OURS.file(data)
    # Each order is checked on a copy whose records carry their numbers.
    with_numbers = data.columns | {"number": np.arange(len(data))}
    numbered = data.scratch.file("numbered", lambda p: snapshot.write(p, with_numbers), keep=False)

    def passing(shuffle: bool | Literal["block"], count: int) -> Contender:
        def batches(snap: snapshot.Snapshot, seed: int) -> Iterable[Any]:
            whole_pass = snap.batches(BATCH_SIZE, shuffle=shuffle, seed=seed)
            return islice(whole_pass, -(-count // BATCH_SIZE))

        with snapshot.open(numbered) as snap:
            found = list(batches(snap, 0))
        order = np.concatenate([batch.pop("number") for batch in found])
        table = _to_table(found)
        tables.check(len(order) == len(np.unique(order)) == count, "records repeat or are missing")
        tables.check_equal(table, data.table.take(order), f"{shuffle=}")
        return _passing(path, batches, per=count)

    contenders = {
        names.IN_ORDER: passing(False, len(data)),
        names.BLOCK_SHUFFLE: passing("block", len(data)),
        names.FULL_SHUFFLE: passing(True, min(len(data), _MAX_GLOBALLY_SHUFFLED)),
    }
    return race(contenders, rounds)


def _passing(
    path: Path, items: Callable[[snapshot.Snapshot, int], Iterable[Any]], *, per: int
) -> Contender:
    """A pass over a snapshot that is opened anew, so that no round gains from an earlier one."""

    def run(number: int) -> dict[Metric, float]:
        disk.warm(path)
        with snapshot.open(path) as snap:
            return clock(lambda: drain(items(snap, number)), per=per)

    return run


def _tensorflow_passing(path: Path, start: Callable[[], Iterator[Any]], *, per: int) -> Contender:
    """A pass without the making of its iterator, which a longer one would hardly notice."""

    def run(number: int) -> dict[Metric, float]:
        disk.warm(path)
        return clock(partial(drain, start()), per=per)

    return run


def _checked_batches(data: Data, codec: str) -> Any:
    batches = tf_data.batched(tf_data.load(tf_data.folder(data, codec), codec), data)
    tables.check_equal(tf_data.to_table(batches, data), data.table, names.TENSORFLOW)
    return batches


def _to_table(batches: Iterable[Any]) -> pa.Table:
    return pa.concat_tables(map(tables.from_columns, batches))


_CODECS = {"none": "uncompressed", "gzip": "gzip", "snappy": "snappy"}

QUESTIONS = (
    Question(
        "How fast is a Python loop over the records?",
        {
            "write-records": WorkloadLine(
                "Write one by one, per record",
                write_records,
                (Goal("faster", 1.5, names.TENSORFLOW),),
                ("rows",),
            ),
            "iterate": WorkloadLine(
                "Iterate, per record",
                iterate,
                (Goal("faster", 15, names.TENSORFLOW, but={"rows": 40, "images": 2}),),
            ),
        },
    ),
    Question(
        "How much does shuffling cost?",
        {
            "shuffle": WorkloadLine(
                "Shuffled batches of 256, per record",
                shuffle,
                (Goal("faster", 0.5, names.IN_ORDER, names.BLOCK_SHUFFLE),),
            )
        },
        'A block shuffle is `shuffle="block"`, and a global one is `shuffle=True`. A block shuffle '
        "copies every record, while reading uncompressed data in order copies nothing.",
    ),
    Question(
        "How fast is reading TensorFlow's own files?",
        {
            f"tensorflow-{codec}": WorkloadLine(
                f"Batches from TensorFlow's folder, {label}, per record",
                partial(tensorflow_batches, codec=codec),
                (Goal("faster", 2, names.TENSORFLOW, but={"rows": 10, "images": 1}),),
            )
            for codec, label in _CODECS.items()
        },
    ),
)
