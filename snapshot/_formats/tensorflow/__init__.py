"""TensorFlow's snapshot folders and TFRecord files, without TensorFlow.

Reading goes: `layouts` lists the files, `streams` decompresses one, `frames` and `records` cut it
into `blocks`, `shards` and `interleave` order those, and `decoder` makes columns of them.
"""

from snapshot._formats.tensorflow.examples import is_tfrecord, read_examples
from snapshot._formats.tensorflow.inspection import salvage, validate
from snapshot._formats.tensorflow.sink import open_sink
from snapshot._formats.tensorflow.source import open_source

__all__ = ["is_tfrecord", "open_sink", "open_source", "read_examples", "salvage", "validate"]
