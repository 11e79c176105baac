"""TensorFlow's snapshot folders and TFRecord files, without TensorFlow."""

from snapshot._formats.tensorflow.folder_layout import has_field_names
from snapshot._formats.tensorflow.read.source import open_source
from snapshot._formats.tensorflow.tfrecord_examples import is_tfrecord, read_examples
from snapshot._formats.tensorflow.validation import salvage, validate
from snapshot._formats.tensorflow.write.examples import encode_examples
from snapshot._formats.tensorflow.write.sink import open_sink

__all__ = [
    "encode_examples",
    "has_field_names",
    "is_tfrecord",
    "open_sink",
    "open_source",
    "read_examples",
    "salvage",
    "validate",
]
