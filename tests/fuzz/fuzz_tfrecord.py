"""Fuzz the TFRecord importer: any bytes must give sound columns or a `SnapshotError`.

    python tests/fuzz/fuzz_tfrecord.py -max_total_time=180

An input's first byte picks a schema, and says whether the rest is a file or the records of one.
"""

import contextlib
import gzip
import multiprocessing
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["snapshot"], exclude=["snapshot._proto"]):
    from snapshot import Field, SnapshotError
    from snapshot._formats.tensorflow import is_tfrecord, read_examples
    from snapshot._formats.tensorflow.spec.checksums import checksum
    from snapshot._model.columns.check import check_column
    from snapshot._model.python.decode import to_values
    from snapshot._model.types.schema import root_of
    from snapshot._progress import ignore_progress
    from snapshot._proto.example_pb2 import SequenceExample
    from snapshot._storage import locate

LIMITS = ["-rss_limit_mb=1024", "-malloc_limit_mb=256", "-timeout=10", "-max_len=2048"]
SEPARATOR = b"|"
SCHEMAS = [
    None,
    root_of({"i": Field("uint8", (None, 2)), "b": Field("text", nullable=True)}),
    root_of({"s": Field("float32", (None, 1), nullable=True), "f": Field("float64", None)}),
    root_of({"s": [Field("float32")], "i": [Field("int64")], "b": Field("bytes", (None,))}),
]


def frame(payload):
    pieces = struct.pack("<Q", len(payload)), payload
    return b"".join(piece + struct.pack("<I", checksum(piece)) for piece in pieces)


def seed_inputs():
    floats = {"float_list": {"value": [0x3F800000]}}
    context = {"i": {"int64_list": {"value": [1, 2]}}, "b": {"bytes_list": {"value": [b"a"]}}}
    lists = {"feature_list": {"s": {"feature": [floats, floats]}}}
    messages = [
        SequenceExample(context={"feature": context | {"f": floats}}, feature_lists=lists),
        SequenceExample(context={"feature": context | {"f": floats, "n": {}}}),
    ]
    payloads = [message.SerializeToString() for message in messages]
    file = b"".join(map(frame, payloads))
    for schema in range(len(SCHEMAS)):
        yield bytes([2 * schema + 1]) + SEPARATOR.join(payloads)
    for content in (file, gzip.compress(file), zlib.compress(file)):
        yield b"\0" + content


def main(scratch):
    (seeds := scratch / "seeds").mkdir()
    for number, seed in enumerate(seed_inputs()):
        (seeds / str(number)).write_bytes(seed)
    folder = locate(scratch)

    def test_one_input(data):
        choice, content = int.from_bytes(data[:1]), data[1:]
        if choice % 2:
            content = b"".join(map(frame, content.split(SEPARATOR)))
        (scratch / "file").write_bytes(content)
        is_tfrecord(folder, "file")
        schema = SCHEMAS[choice // 2 % len(SCHEMAS)]
        with contextlib.suppress(SnapshotError):
            for found in read_examples([(folder, "file")], schema=schema, progress=ignore_progress):
                check_column(*found)
                to_values(*found)

    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:], str(seeds)], test_one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # libFuzzer ends its process without unwinding, which would leave the folder behind.
        fuzzer = multiprocessing.get_context("fork").Process(target=main, args=[Path(scratch)])
        fuzzer.start()
        fuzzer.join()
    sys.exit(fuzzer.exitcode)
