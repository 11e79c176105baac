"""The protobuf bytes around each tensor that make a batch a SnapshotRecord.

They are written directly, so tensors never pass through the protobuf runtime, which would copy
them and stop at 2 GiB.
"""

from typing import Any

import numpy as np

from snapshot._model.types.dtypes import dtype_of

ALIGNMENT_BYTES = 64

_RECORD_TENSOR, _RECORD_PADDING = b"\x0a", b"\x7a"
_TENSOR_DTYPE, _TENSOR_SHAPE, _TENSOR_CONTENT = b"\x08", b"\x12", b"\x22"
_SHAPE_DIM, _DIM_SIZE = b"\x12", b"\x08"


def dtype_code(dtype: np.dtype[Any]) -> int:
    return dtype_of(dtype).code


def tensor_framing(dtype: np.dtype[Any], shape: tuple[int, ...], size_bytes: int) -> bytes:
    """Everything of a SnapshotRecord's tensor that comes before its content."""
    dims = b"".join(_field(_SHAPE_DIM, _DIM_SIZE + _varint(size)) for size in shape)
    head = _TENSOR_DTYPE + _varint(dtype_code(dtype)) + _field(_TENSOR_SHAPE, dims)
    head += _TENSOR_CONTENT + _varint(size_bytes)
    return _RECORD_TENSOR + _varint(len(head) + size_bytes) + head


def padding(content_offset: int) -> bytes:
    """The padding field that moves content from this offset to an aligned one."""
    size = -content_offset % ALIGNMENT_BYTES
    if size == 1:  # a field takes at least a tag and a length
        size += ALIGNMENT_BYTES
    return _field(_RECORD_PADDING, bytes(size - 2)) if size else b""


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
