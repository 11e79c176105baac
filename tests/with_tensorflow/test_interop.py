"""Both directions against real TensorFlow. Set SEED to try other random data sets."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import snapshot_pb2

import snapshot
from snapshot import Field, Ragged, Schema, Sparse
from tests.support import assert_same
from tests.tensorflow.corpus import DATA, check_case
from tests.tensorflow.generate import VARIANTS, random_data_set

SEED = int(os.environ.get("SEED", "0"))
SEEDS = range(SEED, SEED + 6)


def load(path, compression="none"):
    options = tf.data.Options()  # TensorFlow's graph rewrites reject float8_e5m2
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    codec = None if compression == "none" else compression.upper()
    return tf.data.Dataset.load(str(path), compression=codec).with_options(options)


def from_tensorflow(element):
    def convert(value):
        if isinstance(value, tf.RaggedTensor):
            return Ragged(value.flat_values.numpy(), [s.numpy() for s in value.nested_row_splits])
        if isinstance(value, tf.SparseTensor):
            return Sparse(value.indices.numpy(), value.values.numpy(), value.dense_shape.numpy())
        return None if value is None else value.numpy()

    return tf.nest.map_structure(convert, element)


def to_spec(part):
    if isinstance(part, Schema):
        members = {key: to_spec(part[key]) for key in part}
        if part.nullable:
            return None
        return members if any(isinstance(key, str) for key in part) else tuple(members.values())
    dtype = tf.string if part.dtype == "bytes" else tf.as_dtype(part.dtype)
    if part.ragged_rank:
        return tf.RaggedTensorSpec(part.shape, dtype, part.ragged_rank, part.splits_dtype)
    return (tf.SparseTensorSpec if part.sparse else tf.TensorSpec)(part.shape, dtype)


@pytest.mark.parametrize(("version", "compression"), VARIANTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_tensorflow_loads_what_we_write(tmp_path, seed, version, compression):
    schema, records = random_data_set(seed, may_be_empty=(version, compression) != (1, "snappy"))
    options = {"schema": schema, "version": version, "compression": compression}
    snapshot.write(tmp_path, records, format="tensorflow", **options)
    dataset = load(tmp_path, compression)
    is_none = lambda spec: type(spec).__name__ == "NoneTensorSpec"  # noqa: E731
    spec = tf.nest.map_structure(lambda s: None if is_none(s) else s, dataset.element_spec)
    assert spec == to_spec(schema)
    assert dataset.cardinality() == len(records)
    assert_same([from_tensorflow(element) for element in dataset], records)
    stored = (tmp_path / "snapshot.metadata").read_bytes()
    assert snapshot_pb2.SnapshotMetadataRecord.FromString(stored).finalized


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB", "SNAPPY"])
@pytest.mark.parametrize("seed", SEEDS)
def test_we_read_what_tensorflow_writes(tmp_path, seed, compression):
    schema, records = random_data_set(seed)
    snapshot.write(tmp_path / "ours", records, schema=schema, format="tensorflow")
    load(tmp_path / "ours").save(str(tmp_path / "theirs"), compression=compression)
    snap = snapshot.open(tmp_path / "theirs")
    assert snap.schema == schema
    assert_same(list(snap), records)


def test_a_corpus_from_a_new_seed(tmp_path):
    command = [sys.executable, DATA / "make_corpus.py", tmp_path, str(1000 + SEED)]
    subprocess.run(command, check=True, capture_output=True)
    cases = sorted(tmp_path.iterdir())
    assert len(cases) == 56
    for case in cases:
        check_case(case)


@pytest.mark.parametrize(("version", "compression"), VARIANTS)
def test_tensorflow_loads_large_incompressible_tensors(tmp_path, version, compression):
    rng = np.random.default_rng(SEED)
    records = [rng.integers(0, 256, size, np.uint8) for size in (300_000, 9, 5_000_000, 262_144)]
    snapshot.write(tmp_path, records, format="tensorflow", version=version, compression=compression)
    assert_same(list(load(tmp_path, compression).as_numpy_iterator()), records)


@pytest.mark.parametrize(("version", "compression"), VARIANTS)
def test_tensorflow_loads_an_empty_data_set(tmp_path, version, compression):
    options = {"schema": {"x": Field("int8")}, "version": version, "compression": compression}
    snapshot.write(tmp_path, [], format="tensorflow", **options)
    dataset = load(tmp_path, compression)
    assert dataset.element_spec == {"x": tf.TensorSpec((), tf.int8)} and list(dataset) == []


def test_tensorflow_batches_our_lists(tmp_path):
    records = [{"rows": [[1], [2, 3]], "tags": ["a"]}, {"rows": [[], [4], [5]], "tags": ["b", "c"]}]
    snapshot.write(tmp_path, records, format="tensorflow")
    (batch,) = load(tmp_path).ragged_batch(2)
    assert batch["rows"].to_list() == [record["rows"] for record in records]
    assert batch["tags"].to_list() == [[b"a"], [b"b", b"c"]]


def test_convert_goes_both_ways(tmp_path):
    tf.data.Dataset.range(50).map(lambda n: {"x": tf.range(n)}).save(str(tmp_path / "first"))
    snapshot.convert(tmp_path / "first", tmp_path / "native")
    snapshot.convert(tmp_path / "native", tmp_path / "last", format="tensorflow")
    found = list(load(tmp_path / "last").as_numpy_iterator())
    assert_same(found, [{"x": np.arange(n)} for n in range(50)])


def test_fields_that_are_not_tensors_leave_the_others_readable(tmp_path):
    class Masked(tf.experimental.ExtensionType):
        __name__ = "tests.Masked"
        values: tf.Tensor
        unit: str
        mask: tf.Tensor

    def element(window):
        n = window.reduce(np.int64(0), tf.add)
        return {
            "array": tf.TensorArray(tf.int64, 1).write(0, n),
            "masked": Masked(n, "m", n > 1),
            "optional": tf.experimental.Optional.from_value(n),
            "slices": tf.IndexedSlices(tf.stack([n, n]), tf.constant([0, 3])),
            "sum": n,
            "window": window,
        }

    tf.data.Dataset.range(4).window(2).map(element).save(str(tmp_path))
    snap = snapshot.open(tmp_path)
    for name in ("array", "optional", "window"):
        with pytest.raises(snapshot.SnapshotError, match=f"field '{name}'"):
            snap.select(name)[0]
    expected = {
        "masked": {"values": np.int64(5), "mask": np.True_},
        "slices": {"values": np.int64([5, 5]), "indices": np.int32([0, 3])},
        "sum": np.int64(5),
    }
    assert_same(snap.select(*expected)[1], expected)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecord_files_convert(tmp_path, compression):
    rng, train = np.random.default_rng(SEED), tf.train
    records = []
    with tf.io.TFRecordWriter(str(tmp_path / "train-00000-of-00001"), compression) as writer:
        for n in range(20):
            ids, steps = rng.integers(-(2**63), 2**63, n), rng.random((n % 3, 2), np.float32)
            features = {
                "ids": train.Feature(int64_list={"value": ids}),
                "name": train.Feature(bytes_list={"value": [b"%d" % n]}),
            }
            if n % 2:
                lists = {"steps": {"feature": [{"float_list": {"value": s}} for s in steps]}}
                message = train.SequenceExample(
                    context={"feature": features}, feature_lists={"feature_list": lists}
                )
            else:
                message = train.Example(features={"feature": features})
            writer.write(message.SerializeToString())
            name = np.array([b"%d" % n], object)
            records.append({"ids": ids, "name": name, "steps": list(steps) if n % 2 else None})
    snapshot.convert(tmp_path / "train-00000-of-00001", tmp_path / "native")
    assert_same(list(snapshot.open(tmp_path / "native")), records)


@pytest.mark.parametrize("order", [1, -1])
def test_either_may_be_imported_first(order):
    imports = ["import tensorflow", "import snapshot._formats.tensorflow"][::order]
    subprocess.run([sys.executable, "-c", "; ".join(imports)], check=True, capture_output=True)
