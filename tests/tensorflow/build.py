"""TensorFlow's bytes, put together without the library's writer."""

import gzip
import struct
import zlib

import google_crc32c
import numpy as np
import pyarrow as pa
from google.protobuf.json_format import ParseDict

from snapshot._proto.snapshot_pb2 import SnapshotMetadataRecord
from snapshot._proto.struct_pb2 import StructuredValue
from snapshot._proto.tensor_pb2 import DT_INT64, TensorProto


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload, length=None):
    length = struct.pack("<Q", len(payload) if length is None else length)
    return length + masked_crc(length) + payload + masked_crc(payload)


def snappy_stream(data, block_size=262_144):
    pieces = (data[start : start + block_size] for start in range(0, len(data), block_size))
    blocks = (pa.compress(piece, "snappy", asbytes=True) for piece in pieces)
    return b"".join(struct.pack(">I", len(block)) + block for block in blocks)


COMPRESS = {"none": bytes, "gzip": gzip.compress, "zlib": zlib.compress, "snappy": snappy_stream}


def tensor(code, shape=(), **fields):
    dims = {"dim": [{"size": size} for size in shape]}
    return TensorProto(dtype=code, tensor_shape=dims, **fields).SerializeToString()


def integers(*numbers):
    """A frame for each number, as an int64 scalar."""
    return b"".join(frame(tensor(DT_INT64, tensor_content=np.int64(n).tobytes())) for n in numbers)


def tensor_spec(code, shape=()):
    return {"tensor_spec_value": {"dtype": code, "shape": {"dim": [{"size": s} for s in shape]}}}


def make_folder(path, shards, codes=(DT_INT64,), spec=None, **fields):
    """A folder like that of `Dataset.save` with these files, by shard id or in a list."""
    fields = {"run_id": "7", "version": 2, "num_elements": -2, "finalized": True} | fields
    (path / "7").mkdir(parents=True)
    record = SnapshotMetadataRecord(dtype=codes, **fields)
    (path / "snapshot.metadata").write_bytes(record.SerializeToString())
    if spec:
        (path / "dataset_spec.pb").write_bytes(
            ParseDict(spec, StructuredValue()).SerializeToString()
        )
    for number, content in shards.items() if isinstance(shards, dict) else enumerate(shards):
        (path / "7" / f"{number:08d}.shard").mkdir()
        (path / "7" / f"{number:08d}.shard" / "00000000.snapshot").write_bytes(content)
    return path


def data_files(path):
    return sorted([*path.rglob("*.snapshot"), *path.glob("chunks/*")])
