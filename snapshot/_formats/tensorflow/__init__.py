"""TensorFlow's snapshot folders and TFRecord files, without TensorFlow."""

from snapshot._formats.tensorflow.examples import is_tfrecord, read_examples
from snapshot._formats.tensorflow.inspection import salvage, validate
from snapshot._formats.tensorflow.read.source import open_source
from snapshot._formats.tensorflow.write.sink import open_sink

__all__ = ["is_tfrecord", "open_sink", "open_source", "read_examples", "salvage", "validate"]
