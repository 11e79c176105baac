"""For each feature of the format, a column for which the writer chooses it unaided."""

import numpy as np

from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata
from tests import spec_reader


def prices(rng, count=6000):
    return rng.integers(-30_000, 30_000, count) / 100


def waves(rng, count=60):
    return rng.integers(-3, 4, (count, 500, 2)).cumsum(axis=1).astype(np.int16) * np.int16(101)


def weights(rng, count=100):
    return rng.normal(size=(count, 96)).astype(np.float32)


def prose(rng, count=1200, letters="abcdefghijklmnopqrstuvwxyz"):
    words = ["".join(word) for word in rng.choice(list(letters), (600, 9))]
    return [" ".join([words[n] for n in row]) for row in rng.integers(600, size=(count, 100))]


def labels(rng, count=6000):
    names = ["", *(f"{rng.bytes(n % 9 + 1).hex()} é" for n in range(40))]
    return [names[n] for n in rng.integers(len(names), size=count)]


COLUMNS = {
    "decimal": prices,
    "delta": waves,
    "planes": weights,
    "zstd-dictionary": prose,
    "coded-strings": labels,
}


def shard_indexes(path):
    shards = spec_reader.read_metadata(path).manifest.shards
    return [spec_reader.read_index(path, shard)[1] for shard in shards]


def batch_indexes(path):
    entries = (entry for index in shard_indexes(path) for entry in index.batches)
    return [SnapshotTensorMetadata.FromString(entry.tensor_metadata) for entry in entries]


def required_features(path):
    """Those that a snapshot lists, which must be exactly those that its batches use."""
    listed = set(spec_reader.read_metadata(path).manifest.required_features) - {"tensor-snapshot"}
    used = set()
    for batch in batch_indexes(path):
        for pages in (tensor.pages for tensor in batch.tensor_metadata):
            uses = {
                "decimal": pages.encoding == "decimal",
                "delta": pages.delta_stride,
                "planes": pages.compressed_planes,
                "zstd-dictionary": pages.HasField("zstd_dictionary"),
                "coded-strings": batch.coded_strings,
            }
            used |= {feature for feature, is_used in uses.items() if is_used}
    assert listed - {"edits", "revision-tags"} == used  # no batch shows those two
    return listed
