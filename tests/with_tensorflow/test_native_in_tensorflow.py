"""What TensorFlow makes of native snapshots."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import snapshot_pb2

import snapshot
from tests import spec_reader
from tests.support import assert_same

IMAGES = np.arange(600, dtype=np.float32).reshape(100, 2, 3)


@pytest.fixture
def snap(tmp_path):
    snapshot.write(tmp_path, {"image": IMAGES, "name": list(map(str, range(100)))}, graph_hash="h")
    return snapshot.open(tmp_path)


def test_tf_data_is_fed_from_a_native_snapshot(snap):
    signature = {"image": tf.TensorSpec((None, 2, 3)), "name": tf.TensorSpec((None,), tf.string)}
    dataset = tf.data.Dataset.from_generator(lambda: snap.batches(32), output_signature=signature)
    for _ in range(2):
        batches = list(dataset.as_numpy_iterator())
        assert_same(np.concatenate([batch["image"] for batch in batches]), IMAGES)
        assert batches[-1]["name"].tolist() == [b"96", b"97", b"98", b"99"]


def test_its_classes_parse_the_metadata_and_the_batches(snap, tmp_path):
    data = (tmp_path / "snapshot.metadata").read_bytes()
    record = snapshot_pb2.SnapshotMetadataRecord.FromString(data)
    found = {name: getattr(record, name) for name in vars(snap.metadata)}
    assert found | {"dtype": tuple(record.dtype)} == vars(snap.metadata)
    ((_, _, tensors),) = spec_reader.read_batches(tmp_path)
    batch = snapshot_pb2.SnapshotRecord.FromString(b"".join(b"".join(pair) for pair in tensors))
    assert_same(tf.make_ndarray(batch.tensor[0]), IMAGES)


def test_load_refuses_the_folder(snap, tmp_path):
    with pytest.raises(tf.errors.OpError):
        list(tf.data.Dataset.load(str(tmp_path), element_spec=tf.TensorSpec(())))


def test_its_tensors_are_written(tmp_path):
    sparse = tf.SparseTensor([[1]], [2.5], [3])
    snapshot.write(tmp_path, [(tf.constant("a"), tf.ragged.constant([[1], []]), sparse)])
    expected_ragged = snapshot.Ragged(np.int32([1]), [[0, 1, 1]])
    expected_sparse = snapshot.Sparse([[1]], np.float32([2.5]), [3])
    assert_same(snapshot.open(tmp_path)[0], (b"a", expected_ragged, expected_sparse))
