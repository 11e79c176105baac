"""Lines that bring their own data."""

import os
import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np

import snapshot
from bench import disk, names, probes, tables, wide
from bench.data import Scratch
from bench.goals import Goal
from bench.lines.bulk import reading
from bench.lines.line import Question, StandaloneLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, race

_SHARDS = 10_000
_TENSOR_ROWS, _ROW_SHAPE = 2_560, (512, 512)  # 1 MiB a row
_BUILD_STEPS = 50_000
_SLOW_ROUNDS = 3


def import_time(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    modules = {
        names.OURS: "snapshot; snapshot.open, snapshot.write",  # its names load on first use
        names.NUMPY: "numpy",
        names.IPC: "pyarrow",
        names.PARQUET: "pyarrow.parquet",
        names.LANCE: "lance",
        names.VORTEX: "vortex",
    }
    return race({name: _starting(f"import {module}") for name, module in modules.items()}, rounds)


def first_record(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    columns = {"label": np.arange(10_000), "vector": np.ones((10_000, 64), np.float32)}
    path = scratch.file("small", lambda path: snapshot.write(path, columns), keep=False)
    code = f"import snapshot; assert snapshot.open({str(path)!r})[7]['label'] == 7"
    return race({names.OURS: _starting(code), names.NUMPY: _starting("import numpy")}, rounds)


def many_shards(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    count = max(int(_SHARDS * scale), 1)

    def describe() -> tuple[int, snapshot.Schema]:
        with snapshot.open(path) as snap:
            return len(snap), snap.schema

    one = scratch.file("one", lambda path: snapshot.write(path, [{"label": 1}]), keep=False)
    wide.repeat(one, path := scratch.output("shards"), copies=count)
    tables.check(len(list(path.rglob("*.shard"))) == count, "not one shard for each record")
    expected = count, snapshot.Schema({"label": snapshot.Field("int64", ())})
    tables.check(describe() == expected, "the wrong length or schema")
    return race({names.OURS: reading(describe, path / "snapshot.metadata", disk.warm)}, rounds)


def lazy_tensor(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    count = max(int(_TENSOR_ROWS * scale), 2)
    # Noise of twelve bits, which compresses, on a level that differs from row to row.
    noise = np.random.default_rng(0).integers(1 << 12, size=_ROW_SHAPE).astype(np.float32)
    levels = np.arange(count, dtype=np.float32).reshape(-1, 1, 1)
    path = scratch.file(
        "tensor", lambda path: snapshot.write(path, [{"volume": levels + noise}]), keep=False
    )

    def read(rows: slice) -> Any:
        with snapshot.open(path) as snap:
            tensor: Any = snap.tensor(0, "volume")
            return tensor[rows]

    def two_rows(number: int) -> slice:
        start = int(np.random.default_rng(number).integers(count - 1))
        return slice(start, start + 2)

    def run(number: int, *, whole: bool) -> dict[Metric, float]:
        disk.warm(path)
        return clock(partial(read, slice(None) if whole else two_rows(number)))

    def check(rows: slice) -> None:
        pairs = zip(read(rows), levels[rows], strict=True)
        tables.check(all(np.array_equal(row, level + noise) for row, level in pairs), "wrong rows")

    check(two_rows(_SLOW_ROUNDS))
    check(slice(None))
    contenders = {
        names.TWO_ROWS: partial(run, whole=False),
        names.WHOLE_TENSOR: partial(run, whole=True),
    }
    return race(contenders, rounds.at_most(_SLOW_ROUNDS))


def build(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    steps = int(_BUILD_STEPS * scale)
    serial = [record for split in range(probes.SPLITS) for record in probes.produce(split, steps)]

    def run(workers: int, number: int) -> dict[Metric, float]:
        path = scratch.output("built")
        seconds, _, _ = probes.run(probes.build, path, workers, steps)
        with snapshot.open(path) as snap:
            tables.check(list(snap) == serial, "the build differs from a serial run")
        return {"time": seconds}

    contenders = {names.TWO_PROCESSES: partial(run, 2), names.ONE_PROCESS: partial(run, 1)}
    return race(contenders, rounds.at_most(_SLOW_ROUNDS))


def _starting(code: str) -> Contender:
    """Times `code` in a new interpreter, whose own start does not count."""
    script = f"from time import perf_counter as now; start = now(); {code}; print(now() - start)"
    # Installed packages come compiled, so a checkout must be allowed to cache its bytecode too.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def run(number: int) -> dict[Metric, float]:
        output = subprocess.check_output([sys.executable, "-c", script], env=environment)
        return {"time": float(output)}

    run(0)
    return run


QUESTIONS = (
    Question(
        "How long does it take to start?",
        {
            "import": StandaloneLine("Import", import_time, (Goal("within", 2, names.NUMPY),)),
            "import-and-read": StandaloneLine("Import, open and read a record", first_record),
            "many-shards": StandaloneLine("Open 10,000 shards", many_shards, (Goal("under", 0.2),)),
        },
    ),
    Question(
        "How fast is a slice of a huge tensor?",
        {
            "lazy-tensor": StandaloneLine(
                "Slice a lazy tensor of 2.5 GiB",
                lazy_tensor,
                (Goal("faster", 20, names.WHOLE_TENSOR, names.TWO_ROWS),),
            )
        },
    ),
    Question(
        "Does a second process speed up a build?",
        {
            "build": StandaloneLine(
                "Build, bound by the CPU",
                build,
                (Goal("faster", 1.7, names.ONE_PROCESS, names.TWO_PROCESSES),),
            )
        },
    ),
)
