"""The protobuf bytes around each tensor that make a batch a SnapshotRecord.

They are written directly, so tensors never pass through the protobuf runtime, which would copy
them and stop at 2 GiB.
"""

from typing import Any

import numpy as np

from snapshot._formats.protobuf_wire import number_field, prefix, sized_field
from snapshot._model.types.dtypes import dtype_of

ALIGNMENT_BYTES = 64

# Field numbers.
_RECORD_TENSOR, _RECORD_PADDING = 1, 15
_TENSOR_DTYPE, _TENSOR_SHAPE, _TENSOR_CONTENT = 1, 2, 4
_SHAPE_DIM, _DIM_SIZE = 2, 1


def dtype_code(dtype: np.dtype[Any]) -> int:
    return dtype_of(dtype).code


def tensor_framing(dtype: np.dtype[Any], shape: tuple[int, ...], size_bytes: int) -> bytes:
    """Everything of a SnapshotRecord's tensor that comes before its content."""
    dims = b"".join(sized_field(_SHAPE_DIM, number_field(_DIM_SIZE, size)) for size in shape)
    head = number_field(_TENSOR_DTYPE, dtype_code(dtype)) + sized_field(_TENSOR_SHAPE, dims)
    head += prefix(_TENSOR_CONTENT, size_bytes)
    return prefix(_RECORD_TENSOR, len(head) + size_bytes) + head


def padding(content_offset: int) -> bytes:
    """The padding field that moves content from this offset to an aligned one."""
    size = -content_offset % ALIGNMENT_BYTES
    if size == 1:  # a field takes at least a tag and a length
        size += ALIGNMENT_BYTES
    return sized_field(_RECORD_PADDING, bytes(size - 2)) if size else b""
