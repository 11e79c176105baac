"""What the tests ask a release to do. It uses only what the first release has."""

from pathlib import Path

import numpy as np

import snapshot
from tests import golden
from tests.generate import record_type, rows_of


def package_file():
    return Path(snapshot.__file__)


def call(name, *args, **options):
    """Call a public function by its name, since a pickle would name its private module."""
    return getattr(snapshot, name)(*args, **options)


def only_open(path, **options):
    snapshot.open(path, **options).close()


def read(path, **options):
    with snapshot.open(path, **options) as snap:
        return list(snap)


def read_each_way(path):
    """The records as a scan, as indexing and as `take` give them."""
    with snapshot.open(path) as snap:
        indices = range(len(snap))
        taken = rows_of(snap.take(indices[::-1]), len(snap))[::-1] if indices else []
        return [list(snap), [snap[index] for index in indices], taken]


def describe(path):
    with snapshot.open(path) as snap:
        return snap.schema, snap.attrs, snap.metadata


def block_order(path):
    with snapshot.open(path) as snap:
        return np.concatenate([batch["id"] for batch in snap.batches(500, shuffle="block")])


def append(path, records, **options):
    snapshot.write(path, records, mode="append", **options)


def append_under_a_key(path, records):
    append(path, records, resume="another job")


def append_a_part(path, records):
    schema = snapshot.open(path).schema
    part = snapshot.write_part(path, records, run="another-job", index=0, schema=schema)
    snapshot.commit(path, [part], mode="append")


def commit_receipts(path, receipts):
    snapshot.commit(path, map(snapshot.Part.from_text, receipts))


def read_cached(root, key):
    with snapshot.cache(root, _never_produce, key=key) as snap:
        return list(snap)


def _never_produce():
    raise AssertionError("the cache has this entry, so nothing should be produced")


def write_golden(path, name):
    return getattr(golden, name)(path, np.random.default_rng(1))


def write_random(path, seed, **options):
    """Write and return records of a random type, in batches and shards of random sizes."""
    rng = np.random.default_rng([11, seed])
    schema, make = record_type(rng, given=True)
    records = [make() for _ in range(rng.integers(1, 60))]
    sizes = {
        "max_batch_bytes": int(rng.choice([1, 300, 1 << 20])),
        "max_shard_bytes": int(rng.choice([4000, 1 << 20])),
    }
    snapshot.write(path, records, schema=snapshot.Schema(schema), **sizes, **options)
    return records


def typical_records(count=300):
    """The kinds of data that encodings are made for, and enough of each for them to pay."""
    rng = np.random.default_rng(0)
    words = np.array(["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dög"])
    return [
        {
            "id": np.int64(n),
            "image": rng.integers(0, 3, (24, 24, 3)).cumsum(axis=0).astype(np.uint8),
            "embedding": rng.normal(size=128).astype(np.float32),
            "price": np.float64(rng.integers(10_000) / 100),
            "tokens": rng.zipf(1.5, rng.integers(200)).clip(0, 50_000).astype(np.int32),
            "text": " ".join(rng.choice(words, 60)),
            "label": str(rng.choice(words)),
        }
        for n in range(count)
    ]


def write_typical(path, **options):
    records = typical_records()
    snapshot.write(path, records, **options)
    return records
