"""Feeding a training loop. The programs in bench/loaders do the work, each in its environment."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import snapshot
from bench import names, tables, workloads
from bench.data import Scratch
from bench.goals import Goal
from bench.lines.line import CompoundLine, Question, StandaloneLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, race

_ROOT = Path(__file__).parents[2]
_ROW_TOKENS = 1024
_LOCAL_ROWS, _STORED_ROWS = 10_000, 280_000
_MADE_ROWS = 4096

_RAW, _MEMMAP, _BARE = "snapshot, uncompressed", "np.memmap", "np.memmap, no loader"
_FIRST, _SECOND, _STORED, _PER_MIB = "first epoch", "second epoch", "stored", "one for each MiB"
_WAITING, _WHOLE_LOOP = "waiting", "the whole loop"
_FRESH, _RESUMED = "fresh", "resumed"
# Each contender's environment, and its name in bench/loaders/epochs.py.
_LOADERS = {
    names.OURS: ("frameworks", "zstd"),
    _RAW: ("frameworks", "none"),
    names.HUGGING_FACE: ("frameworks", "datasets"),
    names.LITDATA: ("litdata", "litdata"),
    names.MOSAIC: ("mosaic", "mosaic"),
    _MEMMAP: ("frameworks", "memmap"),
    _BARE: ("frameworks", "bare"),
}


def loader(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    def save(path: Path) -> None:
        np.save(path, np.concatenate(list(_rows(int(_LOCAL_ROWS * scale)))))

    rows = scratch.file("rows.npy", save, keep=False)
    with ExitStack() as stack:

        def start(environment: str, name: str) -> Contender:
            command = _command(environment, "epochs", name, rows, scratch.output(name))
            pipe = subprocess.PIPE
            process: Any = stack.enter_context(
                subprocess.Popen(command, cwd=_ROOT, stdin=pipe, stdout=pipe, bufsize=0)
            )

            def run(number: int) -> dict[Metric, float]:
                process.stdin.write(b"\n")
                tables.check(bool(line := process.stdout.readline()), f"{name} failed")
                return {"time": json.loads(line)}

            run(0)
            return run

        return race({name: start(*where) for name, where in _LOADERS.items()}, rounds)


def stream(scale: float, scratch: Scratch, rounds: Rounds) -> dict[str, Measurement]:
    cases: dict[str, Measurement] = {}
    for compression in "zstd", "none":
        # Both then take about as many bytes.
        path = _snapshot(scale if compression == "zstd" else scale / 5, scratch, compression)
        stored = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        first, second = _from_store("epochs", path, scratch)
        cases[compression] = {
            "read": {
                _STORED: [stored],
                _FIRST: [first["size_bytes"]],
                _SECOND: [second["shard_bytes"]],
            },
            "requests": {
                _PER_MIB: [stored / 2**20],
                _FIRST: [first["requests"]],
                _SECOND: [second["requests"]],
            },
        }
    return cases


def waiting(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    found = _from_store("steps", _snapshot(scale, scratch, "zstd"), scratch)
    return {"time": {_WHOLE_LOOP: [found["elapsed"]], _WAITING: [found["waited"]]}}


def resuming(scale: float, scratch: Scratch, rounds: Rounds) -> dict[str, Measurement]:
    found = _from_store("resume", _snapshot(scale, scratch, "zstd"), scratch)
    return {case: {"time": samples} for case, samples in found.items()}


def _rows(count: int) -> Iterator[Any]:
    """Runs of the `tokens` workload from random places, some thousands at a time."""
    text = np.concatenate(workloads.tokens(0.2)["tokens"])
    starts = np.random.default_rng(0).integers(len(text) - _ROW_TOKENS, size=max(count, 512))
    runs = np.lib.stride_tricks.sliding_window_view(text, _ROW_TOKENS)
    return (runs[starts[n : n + _MADE_ROWS]] for n in range(0, len(starts), _MADE_ROWS))


def _snapshot(scale: float, scratch: Scratch, compression: str) -> Path:
    def write(path: Path) -> None:
        batches = ({"tokens": rows} for rows in _rows(int(_STORED_ROWS * scale)))
        snapshot.write(path, batches, batched=True, compression=compression)

    # Beside the lines' own folders, so that they share it.
    shared = Scratch(scratch.kept.parent, scratch.fresh.parent) / "training"
    return shared.file(compression, write, keep=False)


def _from_store(job: str, path: Path, scratch: Scratch) -> Any:
    command = _command("frameworks", "from_store", job, path, scratch.output(job))
    return json.loads(subprocess.check_output(command, cwd=_ROOT))


def _command(environment: str, program: str, *arguments: object) -> list[str]:
    python = _ROOT / ".venvs" / environment / "bin" / "python"
    if not python.exists():
        raise FileNotFoundError(f"this line needs `make .venvs/{environment}/ready`")
    return [str(python), "-m", f"bench.loaders.{program}", *map(str, arguments)]


QUESTIONS = (
    Question(
        "How fast is the PyTorch loader?",
        {
            "loader": StandaloneLine(
                "Shuffled rows of 1,024 tokens, CPU time per row",
                loader,
                (
                    Goal("faster", 1.5, names.HUGGING_FACE),
                    Goal("faster", 1, names.LITDATA),
                    Goal("faster", 1, names.MOSAIC),
                    Goal("faster", 1, _MEMMAP, _RAW),
                ),
            )
        },
        "Each loader gives batches of 64 in one process, with no workers. The CPU time is that of "
        "all its threads. The peers store the rows uncompressed, which is their default, and "
        "verify no checksums. `np.memmap` is indexed once for each batch, within a `DataLoader` "
        "or a bare loop.",
    ),
    Question(
        "How well does training from a store go?",
        {
            "store-epoch": CompoundLine(
                'An epoch with `shuffle="stream"`',
                stream,
                (
                    Goal("within", 1.25, _STORED, _FIRST, "read"),
                    Goal("within", 1, _PER_MIB, _FIRST, "requests"),
                    Goal("under", 0, of=_SECOND, metric="read"),
                ),
            ),
            "store-wait": StandaloneLine(
                "Steps of 200 ms", waiting, (Goal("within", 0.05, _WHOLE_LOOP, _WAITING),)
            ),
            "store-resume": CompoundLine(
                "The first batch, from the start or from 90% of an epoch",
                resuming,
                (Goal("within", 2, _FRESH, _RESUMED),),
            ),
        },
        "Eight ranks with two workers each read 280,000 rows of 1,024 tokens in batches of 512, "
        "and share a `cache_dir`. Uncompressed, it is a fifth of those rows. "
        "The store is a local folder that takes 30 ms for each request, "
        "with no limit on its bandwidth. The second epoch's bytes are those of shards. The wait is "
        "that of the rank that waited longest, after its first batch. Resuming is timed on one "
        "rank, from `open` on, with no cache; the local case has `shuffle=True`.",
    ),
)
