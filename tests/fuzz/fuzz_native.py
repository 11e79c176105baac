"""Fuzz the native reader: any bytes must give records or a `SnapshotError`.

    python -m tests.fuzz.fuzz_native -max_total_time=180

An input picks a small snapshot and edits its metadata, its batch's index or its pages. The
checksums are then made to match, or nothing would get past them.
"""

import contextlib
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path

import atheris
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["snapshot"], exclude=["snapshot._proto"]):
    import snapshot
    import snapshot._arrow

from tests import golden
from tests.forge import forge_batch, seal_metadata

SEEDS = ["dtypes", "structures", "encodings", "table", "filters", "low_bytes"]  # each has one batch
LIMITS = ["-rss_limit_mb=1024", "-malloc_limit_mb=256", "-timeout=10", "-max_len=32"]


def edit(data, edits):
    """Each three bytes of `edits` give a position and its new byte."""
    edited = bytearray(data)
    for at in range(0, len(edits) - 2, 3):
        edited[int.from_bytes(edits[at : at + 2]) % len(edited)] = edits[at + 2]
    return bytes(edited)


def damage(folder, part, edits):
    def change(batch, data):
        if part == 1:
            batch.ParseFromString(edit(batch.SerializeToString(), edits))
        else:
            data[batch.record_offset :] = edit(data[batch.record_offset :], edits)

    if part == 0:
        path = folder / "snapshot.metadata"
        path.write_bytes(seal_metadata(edit(path.read_bytes()[10:], edits)))
    else:
        forge_batch(folder, change)


def exercise(folder):
    is_valid = snapshot.validate(folder, threads=1).ok
    reads = [list, lambda s: s[-1], lambda s: s.take([-1, 0]), lambda s: s.to_arrow().validate()]
    for read in reads:
        try:
            with snapshot.open(folder, threads=1) as snap:
                if len(snap):
                    read(snap)
        except snapshot.SnapshotError as error:
            assert not is_valid or read is reads[-1], error  # Arrow cannot hold everything


def main(scratch):
    def run_one(data):
        if len(data) < 4:
            return
        folder = scratch / "damaged"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(golden.FOLDER / SEEDS[data[0] % len(SEEDS)], folder)
        with contextlib.suppress(DecodeError):
            damage(folder, data[0] // len(SEEDS) % 3, data[1:])
        exercise(folder)

    atheris.Setup([*sys.argv, *LIMITS], run_one)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # libFuzzer ends its process without unwinding, which would leave the folder behind.
        fuzzer = multiprocessing.get_context("fork").Process(target=main, args=[Path(name)])
        fuzzer.start()
        fuzzer.join()
    sys.exit(fuzzer.exitcode)
