"""TensorFlow's DataType numbers, and how it stores the items of each."""

from typing import Any

import numpy as np

from snapshot._model.types.dtypes import NUMBERS, STRING_CODE, Array, DType, dtype_of

_QUANTIZED = {11: "int8", 12: "uint8", 13: "int32", 15: "int16", 16: "uint16"}

DTYPES: dict[int, DType] = {
    **{dtype.code: dtype for dtype in NUMBERS.values()},
    **{code: NUMBERS[name] for code, name in _QUANTIZED.items()},
    STRING_CODE: dtype_of("bytes"),
}

# The TensorProto field that lists a dtype's items, and the numbers that the list is made of.
_LISTS = {
    "bool": ("bool_val", "u1"),
    "bytes": ("string_val", "O"),
    "float16": ("half_val", "u2"),
    "bfloat16": ("half_val", "u2"),
    "float32": ("float_val", "u4"),
    "float64": ("double_val", "u8"),
    "complex64": ("scomplex_val", "u4"),
    "complex128": ("dcomplex_val", "u8"),
    "int64": ("int64_val", "i8"),
    "uint32": ("uint32_val", "u4"),
    "uint64": ("uint64_val", "u8"),
}
_USED_BITS = {"int2": 0x03, "uint2": 0x03, "int4": 0x0F, "uint4": 0x0F, "float4_e2m1fn": 0x0F}


def list_name(dtype: DType) -> str:
    """The TensorProto field that holds the items where `tensor_content` does not."""
    if dtype.name in _LISTS:
        return _LISTS[dtype.name][0]
    return "int_val" if dtype.kind == "int" else "float8_val"


def listed_bytes(tensor: Any, dtype: DType) -> Array:
    """The numbers in a `TensorBits` message's list, laid out as in `tensor_content`."""
    name = list_name(dtype)
    values = getattr(tensor, name)
    if name == "float8_val":
        return np.frombuffer(values, np.uint8)
    if name in ("int_val", "half_val"):
        numbers = np.array(values, np.int32).astype(f"u{dtype.numpy.itemsize}", copy=False)
    else:
        numbers = np.array(values, _LISTS[dtype.name][1])
    return numbers.view(np.uint8)


def to_items(content: Array, dtype: DType) -> Array:
    """Whole items' bytes as numbers. TensorFlow leaves anything in the unused bits."""
    if dtype.kind == "bool":
        content = (content != 0).view(np.uint8)
    elif dtype.name in _USED_BITS:
        content = content & _USED_BITS[dtype.name]
    items = content.view(dtype.numpy)
    return items if items.flags.aligned else items.copy()


def describe_code(code: int) -> str:
    others = {20: "resource", 21: "variant"}
    return DTYPES[code].name if code in DTYPES else others.get(code, f"DataType {code}")
