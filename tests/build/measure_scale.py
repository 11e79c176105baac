"""The figures in docs/scale.md: `python -m tests.build.measure_scale`. Needs 1 GB of disk.

One full shard of 10 kB records is written. A snapshot of 100 TB is then made of links to it, so
that its receipts, folder and metadata have their real sizes. Times are CPU seconds of one thread.
"""

import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

import snapshot
from snapshot._formats.native import new_build_run
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.write import part_commit
from snapshot._formats.native.write.part import check_parts
from snapshot._formats.sink import SinkOptions
from snapshot._storage import locate

TOTAL_BYTES = 100 * 10**12
RECORD_BYTES = 10_000
SHARDS_PER_PART = 10


def timed(label, call):
    start = time.process_time()
    result = call()
    print(f"{label}: {time.process_time() - start:.4f} s", flush=True)
    return result


def write_real_part(path):
    rng, count = np.random.default_rng(0), 54_000
    columns = {
        "id": np.arange(count),
        "label": rng.integers(0, 1000, count),
        "data": rng.integers(0, 256, (count, RECORD_BYTES), np.uint8),
    }
    return snapshot.write_part(path, columns, run=new_build_run(), index=0)


def link_parts(path, real, shard_file):
    (path / real.run).mkdir(parents=True)
    [entry] = real._work.shards
    for index in range(-(-TOTAL_BYTES // (entry.size_bytes * SHARDS_PER_PART))):
        names = [run_files.shard_name(n, index, "0" * 16) for n in range(SHARDS_PER_PART)]
        shards = tuple(entry._replace(name=f"{real.run}/{name}") for name in names)
        for shard in shards:
            (path / shard.name).symlink_to(shard_file)
        yield snapshot.Part(index, replace(real._work, shards=shards)).to_text()


def main(folder):
    small, large = folder / "small", folder / "large"
    real = write_real_part(small)
    entry = real._work.shards[0]
    real = snapshot.Part(0, replace(real._work, shards=(entry,)))
    print(f"shard: {entry.size_bytes:,} bytes, {entry.num_records:,} records")
    print(f"its index: {entry.size_bytes - entry.index_offset:,} bytes")
    for verify in True, False:
        check_parts(locate(small), [real], verify=verify, threads=1)  # warms the page cache
        timed(
            f"check a shard, verify={verify}",
            lambda verify=verify: check_parts(locate(small), [real], verify=verify, threads=1),
        )

    texts = list(link_parts(large, real, small / entry.name))
    print(f"receipts: {len(texts):,} of {len(texts[-1]):,} bytes")
    parts = timed("load the receipts", lambda: list(map(snapshot.Part.from_text, texts)))
    work = timed(
        "publish", lambda: part_commit.commit_parts(locate(large), parts, SinkOptions(), None)
    )
    print(f"snapshot: {len(work.shards):,} shards, {work.num_records:,} records")
    print(f"metadata: {(large / 'snapshot.metadata').stat().st_size:,} bytes")
    snap = timed("open", lambda: snapshot.open(large, threads=1))
    snap[0]
    timed("first record of a shard", lambda: snap[-1])
    tracemalloc.start()
    with snapshot.open(large):
        print(
            "memory once open: {:,} bytes; at the peak {:,}".format(
                *tracemalloc.get_traced_memory()
            )
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
