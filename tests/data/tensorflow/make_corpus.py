#!/usr/bin/env python
"""Make a corpus of small tf.data snapshots with real TensorFlow (2.12 or 2.22).

Usage: python make_corpus.py OUT_DIR SEED      (OUT_DIR must be new or empty)

Every case is OUT_DIR/CASE/data/ plus OUT_DIR/CASE/expected.json, with these keys:

layout         save | snapshot | legacy | distributed
version        record format (0, 1 or 2)
compression    codec really used on disk: NONE | GZIP | ZLIB | SNAPPY
compression_arg  what was passed to TensorFlow
tf_version, seed
origin         "tf", or "assembled" if this script arranged or changed the files
root           folder below data/ that holds snapshot.metadata
finalized      whether the writer finished
num_elements_field  the metadata's own count, right or wrong (null: no such field)
has_spec       whether the folder describes its own element structure
element_spec_hex  serialized StructuredValue that describes `elements`
index_column   true: each stored element starts with an int64 counter that
               TensorFlow drops on reading; it is absent from `elements`
order_defined  false: compare `elements` as a multiset
cycle_length   CPU count under which `elements` was read. It is never below the
               number of shards, so the order is a plain round robin.
               null for the legacy layout, whose files are read one by one.
orders         {CPU count: indexes into `elements`}, TensorFlow's order elsewhere
tf_reads       whether this TensorFlow's ordinary read path works on the folder
note           if it does not, how `elements` was obtained
elements       dense  {"dtype", "shape", "hex"}       (little endian, C order)
               string {"dtype": "string", "shape", "values_hex"}
               {"ragged": {"flat_values", "nested_row_splits"}}
               {"sparse": {"indices", "values", "dense_shape"}}
               {"dict": {...}}; tuples and namedtuples are lists; None is null
               2- and 4-bit values take a byte each, unused high bits cleared

The seed fixes values, sizes and shard counts. Run ids, timestamps and the way
threads share out elements differ from run to run. The archives beside this script also
hold distributed_save cases. It does not make those: they need TensorFlow's own servers, whose
dispatcher listens on all interfaces.
"""

import collections
import contextlib
import gc
import glob
import json
import os
import struct
import sys
import tempfile
import warnings
import zlib
from unittest import mock

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import snapshot_pb2
from tensorflow.python.data.experimental.ops.snapshot import legacy_snapshot
from tensorflow.python.framework import dtypes
from tensorflow.python.saved_model import nested_structure_coder

Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "zeta alpha")
MANY_CPUS = 16
COMMON_DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
    float64 complex64 complex128 string qint8 quint8 qint16 quint16 qint32""".split()  # noqa: SIM905
NEWER_DTYPES = """float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz
    float4_e2m1fn int4 uint4 int2 uint2""".split()  # noqa: SIM905
SMALL_DTYPES = [name for name in NEWER_DTYPES if hasattr(dtypes, name)]
BYTE_MASKS = {"bool": 1, "int2": 3, "uint2": 3, "int4": 15, "uint4": 15, "float4_e2m1fn": 15}

CASES = []
rng = None  # set anew for each case


def case(name, *args):
    def register(func):
        CASES.append((name, func, args))
        return func

    return register


# ---- source data -----------------------------------------------------------


def between(low, high):
    return int(rng.integers(low, high + 1))


def rand(name, *shape):
    """A tensor of random bit patterns, so NaNs and extreme values turn up."""
    count = int(np.prod(shape))
    if name == "string":
        items = [rng.bytes(int(rng.choice([0, 1, 4, 9, 20, 130]))) for _ in range(count)]
        return tf.constant(items, tf.string, shape)
    dtype = getattr(dtypes, name)
    raw = rng.integers(0, 256, count * dtype.size, dtype=np.uint8) & BYTE_MASKS.get(name, 255)
    return tf.constant(raw.view(dtype.as_numpy_dtype).reshape(shape), dtype)


def compressible(*shape):
    count = int(np.prod(shape))
    words = rng.integers(0, 256, (8, 97), dtype=np.uint8)
    return words[rng.integers(0, 8, count // 97 + 1)].ravel()[:count].reshape(shape)


def row_splits(rows, dtype=np.int64):
    return np.cumsum([0] + [between(0, 3) for _ in range(rows - 1)] + [between(1, 3)]).astype(dtype)


def ragged(name, rows, rank=1, inner=(), splits_dtype=np.int64):
    levels = []
    for _ in range(rank):
        levels.append(row_splits(rows, splits_dtype))
        rows = int(levels[-1][-1])
    return tf.RaggedTensor.from_nested_row_splits(rand(name, rows, *inner), levels, validate=False)


def sparse(name, shape, count=None):
    size = int(np.prod(shape))
    count = between(1, min(size, 4)) if count is None else count
    cells = np.sort(rng.choice(size, count, replace=False))
    return tf.SparseTensor(np.stack(np.unravel_index(cells, shape), 1), rand(name, count), shape)


def chain(elements):
    dataset = Dataset.from_tensors(elements[0])
    for element in elements[1:]:
        dataset = dataset.concatenate(Dataset.from_tensors(element))
    return dataset


def table(count=None):
    """Tuples (row number, float vector, string)."""
    count = count or between(5, 12)
    columns = (
        tf.range(count, dtype=tf.int64),
        rand("float32", count, between(1, 4)),
        rand("string", count),
    )
    return Dataset.from_tensor_slices(columns)


def mixed():
    count = between(3, 6)
    return Dataset.from_tensor_slices(
        {
            "id": tf.range(count, dtype=tf.int64),
            "text": rand("string", count, 2),
            "rag": ragged("int32", count, rank=2),
            "sp": sparse("float64", [count, between(2, 5)]),
        }
    )


def unoptimized(dataset):
    """No graph rewrites: they reject some dtypes and add read-ahead."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def by_row(shard_ids):
    lookup = tf.constant(shard_ids, tf.int64)
    return lambda row, *_: lookup[row]


# ---- reading back ----------------------------------------------------------


def to_json(value):
    if value is None:
        return None
    if isinstance(value, dict):
        return {"dict": {key: to_json(value[key]) for key in sorted(value)}}
    if isinstance(value, tf.RaggedTensor):
        return {
            "ragged": {
                "flat_values": to_json(value.flat_values),
                "nested_row_splits": to_json(value.nested_row_splits),
            }
        }
    if isinstance(value, tf.SparseTensor):
        return {
            "sparse": {
                key: to_json(getattr(value, key)) for key in ("indices", "values", "dense_shape")
            }
        }
    if isinstance(value, (tuple, list)):
        return [to_json(item) for item in value]
    leaf = {"dtype": value.dtype.name, "shape": value.shape.as_list()}
    if value.dtype == tf.string:
        leaf["values_hex"] = [item.hex() for item in tf.reshape(value, [-1]).numpy()]
    else:
        raw = tf.reshape(value, [-1]).numpy().view(np.uint8)
        leaf["hex"] = (raw & BYTE_MASKS.get(value.dtype.name, 255)).tobytes().hex()
    return leaf


def drain(dataset):
    return [to_json(element) for element in dataset]


def cpus(count):
    return mock.patch("multiprocessing.cpu_count", return_value=count)


def load(path="data", cpu_count=MANY_CPUS, **kwargs):
    with cpus(cpu_count):
        return drain(unoptimized(Dataset.load(path, **kwargs)))


def other_orders(elements, read):
    return {str(n): [elements.index(item) for item in read(n)] for n in (1, 2, 3)}


def put(path, content):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


def get(path):
    with open(path, "rb") as file:
        return file.read()


def encode_spec(spec):
    return nested_structure_coder.encode_structure(spec).SerializeToString()


def read_metadata(root):
    return snapshot_pb2.SnapshotMetadataRecord.FromString(
        get(os.path.join("data", root, "snapshot.metadata"))
    )


def load_files(paths, spec, compression, cpu_count=1):
    """Have TensorFlow decode loose record files, each posing as one shard."""
    with tempfile.TemporaryDirectory() as stage:
        record = snapshot_pb2.SnapshotMetadataRecord(
            run_id="0", version=2, finalized=True, num_elements=-2
        )
        put(stage + "/snapshot.metadata", record.SerializeToString())
        for number, path in enumerate(paths):
            put(f"{stage}/0/{number:08d}.shard/00000000.snapshot", get(path))
        return load(stage, cpu_count, element_spec=spec, compression=compression)


def tf_reads(read):
    try:
        read()
    except (tf.errors.OpError, ValueError):
        return False
    return True


def data_files(root="."):
    return sorted(glob.glob(f"data/{root}/{read_metadata(root).run_id}/*.shard/*.snapshot"))


def hash_dir():
    (path,) = glob.glob("data/*/snapshot.metadata")
    return os.path.basename(os.path.dirname(path))


def describe(layout, spec, elements, compression=None, root=".", **extra):
    info = {
        "layout": layout,
        "compression": compression or "NONE",
        "compression_arg": compression,
        "origin": "tf",
        "root": root,
        "has_spec": layout == "save",
        "element_spec_hex": encode_spec(spec).hex(),
        "index_column": False,
        "order_defined": True,
        "cycle_length": None if layout == "legacy" else MANY_CPUS,
        "orders": {},
        "tf_reads": True,
        "note": "",
    }
    record = read_metadata(root)
    info.update(
        version=record.version, finalized=record.finalized, num_elements_field=record.num_elements
    )
    if compression == "AUTO":
        info["compression"] = "NONE" if layout == "save" else "SNAPPY"
    info.update(extra, elements=elements)
    return info


# ---- Dataset.save ----------------------------------------------------------


def saved(dataset, compression=None, shard_func=None):
    dataset.save("data", compression=compression, shard_func=shard_func)
    elements = load(compression=compression)
    orders = (
        other_orders(elements, lambda n: load(cpu_count=n, compression=compression))
        if shard_func
        else {}
    )
    return describe("save", dataset.element_spec, elements, compression, orders=orders)


@case("save_none", None)
@case("save_gzip", "GZIP")
@case("save_zlib", "ZLIB")
@case("save_snappy", "SNAPPY")
@case("save_auto", "AUTO")
def save_codec(compression):
    return saved(mixed(), compression)


@case("save_scalar")
def save_scalar():
    return saved(Dataset.from_tensor_slices(rand("int64", between(3, 20))))


@case("save_dtypes_common", COMMON_DTYPES)
@case("save_dtypes_small", SMALL_DTYPES)
def save_dtypes(names):
    width = between(1, 4)
    rows = [
        {name: (rand(name), rand(name, 2, width)) for name in names} for _ in range(between(2, 3))
    ]
    return saved(unoptimized(chain(rows)))


@case("save_ragged_dtypes")
def save_ragged_dtypes():
    return saved(
        Dataset.from_tensors({name: ragged(name, between(2, 4)) for name in COMMON_DTYPES})
    )


@case("save_sparse_dtypes")
def save_sparse_dtypes():
    element = {name: sparse(name, [3, between(2, 5)]) for name in COMMON_DTYPES + SMALL_DTYPES}
    return saved(unoptimized(Dataset.from_tensors(element)))


@case("save_nested")
def save_nested():
    count = between(2, 5)
    keys = ["b", "a", "B", "10", "9", "\u00e9", "a/b", "", "\uff5e", "\U0001f600"]
    return saved(
        Dataset.from_tensor_slices(
            (
                {key: rand("int16", count) for key in keys},
                Pair(rand("float32", count, 2), (rand("string", count),)),
                collections.OrderedDict(
                    [("y", rand("int8", count)), ("x", {"deep": rand("int8", count)})]
                ),
            )
        )
    )


@case("save_none_leaves")
def save_none_leaves():
    return saved(table().map(lambda row, x, s: (None, row, {"gap": None, "s": s}, (), {}, x)))


@case("save_shapes")
def save_shapes():
    rows = [
        (
            rand("int32", between(0, 4), 2),
            rand("float32", 0, 3),
            rand("string", 0),
            rand("string", n),
            rand("uint8", *[2] * n),
            tf.constant(b""),
        )
        for n in range(between(3, 5))
    ]
    return saved(chain(rows))


@case("save_batched")
def save_batched():
    size = between(2, 4)
    return saved(table(size * between(2, 3) + 1).batch(size))


@case("save_ragged_kinds")
def save_ragged_kinds():
    count = between(3, 5)
    return saved(
        Dataset.from_tensor_slices(
            {
                "rank0": ragged("int64", count),
                "rank0_inner": ragged("float32", count, inner=(2,)),
                "rank2": ragged("string", count, rank=3),
                "splits32": ragged("uint8", count, rank=2, splits_dtype=np.int32),
                "inner": ragged("float16", count, rank=2, inner=(3,)),
                "uniform": tf.RaggedTensor.from_row_splits(
                    tf.RaggedTensor.from_uniform_row_length(rand("int8", count * 4), 2),
                    np.arange(count + 1) * 2,
                ),
            }
        )
    )


@case("save_ragged_scalars", False)
@case("save_ragged_scalars_batched", True)
def save_ragged_scalars(batched):
    """The spec is ragged (rank -1, or 0 once batched) but the values are dense."""
    dataset = Dataset.from_tensor_slices(ragged("int32", between(2, 4))).unbatch()
    return saved(dataset.batch(2) if batched else dataset)


@case("save_composite_batched", 1)
@case("save_composite_batched_twice", 2)
def save_composite_batched(times):
    rows = [
        {
            "r": ragged("int32", between(1, 3)),
            "r32": ragged("string", between(1, 3), rank=2, splits_dtype=np.int32),
            "s": sparse("float32", [between(1, 4), between(2, 4)], count=0 if n == 1 else None),
        }
        for n in range(between(1, 2) * 4)
    ]
    flat = Dataset.from_tensor_slices(ragged("int64", len(rows), inner=(2,)))
    dataset = Dataset.zip((chain(rows), flat))
    for _ in range(times):
        dataset = dataset.batch(2)
    return saved(dataset)


@case("save_shards_even", None)
def save_shards_even(compression):
    shards = between(3, 6)
    return saved(table(shards * between(2, 3) + 1), compression, lambda row, *_: row % shards)


@case("save_shards_uneven", None)
@case("save_shards_uneven_gzip", "GZIP")
def save_shards_uneven(compression):
    ids = rng.choice(30, between(4, 7), replace=False)
    shard_ids = rng.permutation(np.repeat(ids, rng.permutation(len(ids)) + 1))
    return saved(table(len(shard_ids)), compression, by_row(shard_ids))


@case("save_shards_odd_ids")
def save_shards_odd_ids():
    shard_ids = rng.permutation([-1, between(0, 9), 20000000, 10**8 + between(0, 9)] * 2)
    return saved(table(len(shard_ids)), None, by_row(shard_ids))


@case("save_empty")
def save_empty():
    return saved(table().take(0))


@case("save_twice")
def save_twice():
    mixed().save("data", compression="GZIP")
    return saved(table())


@case("save_snappy_multiblock")
def save_snappy_multiblock():
    width = between(9000, 30000)
    return saved(Dataset.from_tensor_slices(compressible(530000 // width + 1, width)), "SNAPPY")


@case("save_snappy_oversize_block")
def save_snappy_oversize_block():
    dataset = Dataset.from_tensors((compressible(between(263000, 270000)), rand("int32")))
    dataset.save("data", compression="SNAPPY")
    return describe(
        "save",
        dataset.element_spec,
        drain(dataset),
        "SNAPPY",
        tf_reads=tf_reads(lambda: load(compression="SNAPPY")),
        note="a block is larger than the read buffer; these are the elements given to save()",
    )


@case("save_none_looks_like_gzip", 0x8B1F)
@case("save_none_looks_like_zlib", 0x9C78)
@case("save_none_looks_like_snappy", 0x0100)
def save_lookalike(record_length):
    """The first length field, read as a magic number, suggests a codec."""
    size = next(
        n
        for n in range(record_length - 20, record_length)
        if len(tf.io.serialize_tensor(tf.zeros([n], tf.uint8)).numpy()) == record_length
    )
    return saved(Dataset.from_tensors(compressible(size)))


class Interrupted(Exception):
    pass


class StepCounter:
    """A step counter for checkpoint_args that can cut the save short."""

    def __init__(self, stop_at):
        self.steps, self.stop_at = 0, stop_at

    def assign_add(self, delta):
        self.steps += delta
        if self.steps == self.stop_at:
            raise Interrupted

    def numpy(self):
        return self.steps


def checkpointed(dataset, compression=None, shard_func=None, stops=(None,)):
    interval = between(3, 4)
    with tempfile.TemporaryDirectory() as directory:
        for stop_at in stops:
            args = {
                "directory": directory,
                "max_to_keep": 1,
                "checkpoint_interval": interval,
                "step_counter": StepCounter(stop_at),
            }
            with contextlib.suppress(Interrupted):
                unoptimized(dataset).save("data", compression, shard_func, args)
            del args  # save() put its iterator in here; dropping that closes the files
            gc.collect()
    return describe(
        "save",
        dataset.element_spec,
        load_files(data_files(), dataset.element_spec, compression),
        compression,
        order_defined=shard_func is None,
        tf_reads=tf_reads(lambda: load(compression=compression)),
        note="several files per shard; TensorFlow decoded them one by one, in name order",
    )


@case("save_checkpoint")
def save_checkpoint():
    return checkpointed(table(between(8, 12)), "SNAPPY")


@case("save_checkpoint_unknown_count")
def save_checkpoint_unknown_count():
    return checkpointed(table(between(8, 12)).filter(lambda row, *_: row != 2))


@case("save_checkpoint_gaps")
def save_checkpoint_gaps():
    shard_ids = [0] + [1] * between(8, 9) + [0, 2, 0]
    return checkpointed(table(len(shard_ids)), None, by_row(shard_ids))


@case("save_checkpoint_resumed_gzip")
def save_checkpoint_resumed():
    """Resuming appends: gzip files get a second member and elements repeat."""
    return checkpointed(table(between(10, 13)), "GZIP", stops=(7, None))


@case("save_unfinalized")
def save_unfinalized():
    return checkpointed(table(between(10, 13)), stops=(between(4, 7),))


@case("assembled_empty_shard_file")
def assembled_empty_shard_file():
    dataset = table(between(7, 10))
    dataset.save("data", shard_func=lambda row, *_: row % 3)
    put(data_files()[between(0, 2)], b"")
    elements = load()
    return describe(
        "save",
        dataset.element_spec,
        elements,
        origin="assembled",
        orders=other_orders(elements, lambda n: load(cpu_count=n)),
    )


@case("assembled_no_spec")
def assembled_no_spec():
    """The shape of a folder from before dataset_spec.pb existed."""
    dataset = table()
    dataset.save("data")
    os.remove("data/dataset_spec.pb")
    return describe(
        "save",
        dataset.element_spec,
        load(element_spec=dataset.element_spec),
        origin="assembled",
        has_spec=False,
    )


def snappy_stream(raw, block_size):
    """TensorFlow's block framing around literal-only snappy blocks (< 128 bytes)."""
    out = b""
    for start in range(0, len(raw), block_size):
        piece = raw[start : start + block_size]
        block = bytes([len(piece), 60 << 2, len(piece) - 1]) + piece
        out += struct.pack(">I", len(block)) + block
    return out


@case("assembled_v1_none", 1, None)
@case("assembled_v1_gzip", 1, "GZIP")
@case("assembled_v1_snappy", 1, "SNAPPY")
@case("assembled_v0_snappy", 0, "SNAPPY")
def assembled_old_version(version, compression):
    """A record file from the legacy op, placed in a Dataset.save folder."""
    dataset = mixed()
    with tempfile.TemporaryDirectory() as stage:
        count = len(
            list(
                dataset.apply(legacy_snapshot(stage, compression=compression if version else None))
            )
        )
        (path,) = glob.glob(stage + "/*/*/*.snapshot")
        content = get(path)
        record = snapshot_pb2.SnapshotMetadataRecord.FromString(
            get(glob.glob(stage + "/*/snapshot.metadata")[0])
        )
    record.ClearField("graph_hash")
    record.run_id, record.version, record.num_elements = str(between(1, 10**9)), version, count
    put(
        f"data/{record.run_id}/00000000.shard/00000000.snapshot",
        content if version else snappy_stream(content, between(60, 127)),
    )
    put("data/snapshot.metadata", record.SerializeToString())
    put("data/dataset_spec.pb", encode_spec(dataset.element_spec))
    return describe(
        "save", dataset.element_spec, load(compression=compression), compression, origin="assembled"
    )


# ---- Dataset.snapshot ------------------------------------------------------


@case("snapshot_auto", "AUTO", table)
@case("snapshot_none", None, table)
@case("snapshot_gzip_composite", "GZIP", mixed)
@case("snapshot_empty", "AUTO", lambda: table().take(0))
def snapshot_default_sharding(compression, make):
    dataset, cpu_count = make(), between(2, 5)
    with cpus(cpu_count):
        cached = dataset.snapshot("data", compression=compression)
    drain(cached)  # the first pass writes, the second reads
    return describe(
        "snapshot",
        dataset.element_spec,
        drain(cached),
        compression,
        hash_dir(),
        index_column=True,
        cycle_length=cpu_count,
    )


@case("snapshot_shard_func_zlib")
def snapshot_shard_func():
    dataset = table(between(9, 14))
    shard_func = by_row(rng.integers(0, between(3, 5), 14))

    def run(cpu_count):
        with cpus(cpu_count):
            return drain(dataset.snapshot("data", compression="ZLIB", shard_func=shard_func))

    run(MANY_CPUS)
    elements = run(MANY_CPUS)
    return describe(
        "snapshot",
        dataset.element_spec,
        elements,
        "ZLIB",
        hash_dir(),
        orders=other_orders(elements, run),
    )


def abandon(dataset, steps):
    iterator = iter(unoptimized(dataset))
    for _ in range(steps):
        next(iterator)
    del iterator
    gc.collect()


@case("snapshot_unfinalized", False)
@case("snapshot_after_abandoned_run", True)
def snapshot_abandoned(finish):
    dataset = table(between(10, 14))
    with cpus(MANY_CPUS):
        cached = dataset.snapshot("data", shard_func=lambda row, *_: row % 2)
    abandon(cached, between(3, 6))
    if finish:
        drain(cached)
        return describe("snapshot", dataset.element_spec, drain(cached), "AUTO", hash_dir())
    elements = load("data/" + hash_dir(), element_spec=dataset.element_spec, compression="SNAPPY")
    return describe(
        "snapshot",
        dataset.element_spec,
        elements,
        "AUTO",
        hash_dir(),
        tf_reads=False,
        note="snapshot() would start a new run; read with Dataset.load on the hash folder",
    )


# ---- the legacy op ---------------------------------------------------------


def legacy(dataset, compression=None, **kwargs):
    cached = dataset.apply(legacy_snapshot("data", compression=compression, **kwargs))
    drain(cached)
    return describe("legacy", dataset.element_spec, drain(cached), compression, hash_dir())


@case("legacy_none", None)
@case("legacy_gzip", "GZIP")
@case("legacy_snappy", "SNAPPY")
def legacy_codec(compression):
    return legacy(table(between(8, 12)), compression, shard_size_bytes=between(200, 400))


@case("legacy_snappy_dtypes")
def legacy_snappy_dtypes():
    element = tuple(rand(name, between(1, 3), 2) for name in COMMON_DTYPES)
    return legacy(Dataset.from_tensors(element), "SNAPPY")


@case("legacy_snappy_composite")
def legacy_snappy_composite():
    return legacy(mixed(), "SNAPPY")


@case("legacy_named_threads")
def legacy_named_threads():
    return legacy(table(), snapshot_name=f"n{between(0, 99)}", num_writer_threads=between(2, 4))


@case("legacy_empty")
def legacy_empty():
    return legacy(table().take(0))


@case("legacy_unfinalized")
def legacy_unfinalized():
    dataset = table(between(12, 16))
    abandon(dataset.apply(legacy_snapshot("data", snapshot_name="cut")), between(4, 7))
    elements = drain(dataset.apply(legacy_snapshot("data", snapshot_name="cut", mode="read")))
    return describe(
        "legacy",
        dataset.element_spec,
        elements,
        None,
        hash_dir(),
        tf_reads=False,
        note="mode='auto' would bypass the folder; read with mode='read'",
    )


def main(out_dir, seed):
    global rng
    tf.get_logger().setLevel("ERROR")
    warnings.simplefilter("ignore")
    out_dir = os.path.abspath(out_dir)
    if os.path.isdir(out_dir) and os.listdir(out_dir):
        sys.exit("the output folder is not empty")
    for name, func, args in sorted(CASES, key=lambda entry: entry[0]):
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        os.makedirs(os.path.join(out_dir, name))
        os.chdir(os.path.join(out_dir, name))  # TensorFlow only ever sees "data"
        info = dict(tf_version=tf.__version__, seed=seed, **func(*args))
        with open("expected.json", "w") as file:
            json.dump(info, file, separators=(",", ":"))
        print(name, len(info["elements"]), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]))
