"""Telling a `tf.train.Example` or `SequenceExample` from other messages.

A record does not name its type, and many other messages parse as one of these without an error.
"""

from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from snapshot._proto.example_pb2 import SequenceExample

_ENTRY_VALUE = 2  # the field that follows the key in an entry of a map


def is_other_message(payload: Any, example: SequenceExample) -> bool:
    """Whether the payload only happens to parse as `example`."""
    size = example.ByteSize()
    example.DiscardUnknownFields()
    if len(example.SerializeToString()) != size:  # pure-Python protobuf keeps a stale `ByteSize`
        return True
    # A message that nests deeper, such as a list of Examples, parses as names without values.
    features, lists = example.context.feature, example.feature_lists.feature_list
    bare_names = [name for name, feature in features.items() if not feature.WhichOneof("kind")]
    bare_names += [name for name, steps in lists.items() if not steps.feature]
    has_only_names = len(bare_names) == len(features) + len(lists)
    is_suspect = has_only_names or not all(name.isprintable() for name in bare_names)
    return is_suspect and _leaves_out_values(payload)


def _leaves_out_values(payload: Any) -> bool:
    """TensorFlow writes a value for each name, even an empty one."""
    entries = (entry for part in _fields(payload) for entry in _fields(part.data))
    return any(
        all(field.field_number != _ENTRY_VALUE for field in _fields(entry.data))
        for entry in entries
    )


def _fields(message: Any) -> list[Any]:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return list(fields)
