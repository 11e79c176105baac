"""TFRecord targets, as TensorFlow parses them."""

import numpy as np
import pytest
import tensorflow as tf

import snapshot

EDGES = [0, 127, 128, 1 << 14, (1 << 63) - 1, -1, -(1 << 63)]
FEATURES = {
    "n": tf.io.FixedLenFeature([], tf.int64),
    "image": tf.io.FixedLenFeature([20, 30], tf.int64),
    "box/x": tf.io.FixedLenFeature([], tf.float32),
    "text": tf.io.FixedLenFeature([], tf.string, "absent"),
    "tokens": tf.io.RaggedFeature(tf.int64),
    "scores": tf.io.RaggedFeature(tf.float32),
    "words": tf.io.RaggedFeature(tf.string),
}


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_tensorflow_parses_every_feature_of_every_shard(tmp_path, compression):
    records = [
        {
            "n": n,
            "image": np.random.default_rng(row).integers(256, size=(20, 30), dtype=np.uint8),
            "box": {"x": np.float32(row / 3)},
            "text": "ü" * 100 * row if row % 3 else None,
            "tokens": np.array(EDGES[:row], np.int64),
            "scores": np.arange(row, dtype=np.float16),
            "words": [b"", b"b"][:row],
        }
        for row, n in enumerate(EDGES)
    ]
    snapshot.write(tmp_path / "source", records)
    options = {"format": "tfrecord", "compression": compression, "max_shard_bytes": 1500}
    snapshot.convert(tmp_path / "source", tmp_path / "out", **options)
    files = sorted(map(str, (tmp_path / "out").iterdir()))
    assert len(files) > 1
    dataset = tf.data.TFRecordDataset(files, compression.upper().replace("NONE", ""))
    for serialized, record in zip(dataset, records, strict=True):
        text = (record["text"] or "absent").encode()
        expected = record | {"box/x": record["box"]["x"], "text": text}
        for name, tensor in tf.io.parse_single_example(serialized, FEATURES).items():
            assert np.asarray(tensor).tolist() == np.asarray(expected[name]).tolist(), name
        example = tf.train.Example.FromString(serialized.numpy())
        assert ("text" in example.features.feature) == (record["text"] is not None)
