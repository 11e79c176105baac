"""Fuzz the readers of TensorFlow's folders: any bytes must give records or a `SnapshotError`.

    python tests/fuzz/fuzz_tensorflow.py -max_total_time=180

An input picks one of the folders that TensorFlow wrote, and replaces one of its files. A data file
can have its checksums repaired, or nothing would get past them.
"""

import contextlib
import multiprocessing
import struct
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["snapshot"], exclude=["snapshot._proto"]):
    import snapshot
    from snapshot._formats import tensorflow
    from snapshot._formats.tensorflow.spec.checksums import checksum
    from snapshot._storage import locate

ARCHIVE = Path(__file__).parents[1] / "data" / "tensorflow" / "corpus-2.22.tar.gz"
MAX_INPUT_BYTES = 4096
LIMITS = ["-rss_limit_mb=1024", "-malloc_limit_mb=256", "-timeout=10", "-max_len=4100"]
PATTERNS = ["**/*.snapshot", "chunks/*", "**/snapshot.metadata", "dataset_spec.pb"]


def with_checksums(content):
    repaired, at = bytearray(content), 0
    while at + 12 <= len(content):
        struct.pack_into("<I", repaired, at + 8, checksum(content[at : at + 8]))
        stop = at + 12 + struct.unpack_from("<Q", content, at)[0]
        if stop + 4 <= len(content):
            struct.pack_into("<I", repaired, stop, checksum(content[at + 12 : stop]))
        at = stop + 4
    return bytes(repaired)


def exercise(folder):
    report = snapshot.validate(folder, threads=1)
    with contextlib.suppress(snapshot.SnapshotError):
        list(tensorflow.salvage(locate(folder), threads=1)[1])
    try:
        snap = snapshot.open(folder, threads=1)
        records = list(snap)
        if records:
            snap.take([len(records) - 1, 0])
    except snapshot.SnapshotError as error:
        assert not report.ok or isinstance(error, snapshot.errors.UnsupportedError), error
    else:
        assert report.ok and report.num_records == len(records), report


def main(scratch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(scratch, filter="data")
    targets = [
        (folder, file, file.read_bytes())
        for folder in sorted(scratch.glob("*/*/data"))
        for pattern in PATTERNS
        for file in sorted(folder.glob(pattern))[:1]
        if file.stat().st_size <= MAX_INPUT_BYTES
    ]
    (seeds := scratch / "seeds").mkdir()
    for number, (_, _, content) in enumerate(targets):
        for repair in (0, 1):
            (seeds / f"{number}-{repair}").write_bytes(bytes([number, repair]) + content)

    def test_one_input(data):
        if len(data) < 2:
            return
        folder, file, original = targets[data[0] % len(targets)]
        file.write_bytes(with_checksums(data[2:]) if data[1] % 2 else data[2:])
        try:
            exercise(folder)
        finally:
            file.write_bytes(original)

    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", ".*drop_position=")
    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:], str(seeds)], test_one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # libFuzzer ends its process without unwinding, which would leave the folder behind.
        fuzzer = multiprocessing.get_context("fork").Process(target=main, args=[Path(scratch)])
        fuzzer.start()
        fuzzer.join()
    sys.exit(fuzzer.exitcode)
