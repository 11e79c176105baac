"""The types of a tensor's items. Each is a numpy dtype, or is held as a string of bytes."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from snapshot._cached import cached_property
from snapshot._text import quote

Array: TypeAlias = npt.NDArray[Any]
Kind: TypeAlias = Literal[
    "bool", "int", "float", "complex", "datetime", "timedelta", "time", "text", "bytes", "decimal"
]

# TensorFlow's DataType numbers.
STRING_CODE = 7
VARIANT_CODE = 21
_INT64_CODE = 9
_NUMBERS: dict[Kind, dict[str, int]] = {
    "bool": {"bool": 10},
    "int": {
        "int2": 31,
        "int4": 29,
        "int8": 6,
        "int16": 5,
        "int32": 3,
        "int64": _INT64_CODE,
        "uint2": 32,
        "uint4": 30,
        "uint8": 4,
        "uint16": 17,
        "uint32": 22,
        "uint64": 23,
    },
    "float": {
        "float16": 19,
        "float32": 1,
        "float64": 2,
        "bfloat16": 14,
        "float4_e2m1fn": 33,
        "float8_e5m2": 24,
        "float8_e4m3fn": 25,
        "float8_e4m3fnuz": 26,
        "float8_e4m3b11fnuz": 27,
        "float8_e5m2fnuz": 28,
    },
    "complex": {"complex64": 8, "complex128": 18},
}
_ALIASES = {"str": "text", "string": "text", "utf8": "text", "binary": "bytes"}
_BYTE = "uint8"
_UNIT = "(Y|M|W|D|h|m|s|ms|us|ns)"


@dataclass(frozen=True)
class DType:
    name: str
    kind: Kind
    storage: str  # the name of `numpy`; uint8 for strings of bytes
    code: int  # TensorFlow's DataType
    unit: str = ""  # of times
    zone: str = ""  # of datetimes, whose values are then in UTC
    precision: int = 0  # of decimals
    scale: int = 0  # of decimals
    width: int = 0  # of strings that all have one length, in bytes

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.is_builtin:
            return np.dtype(self.storage)
        import ml_dtypes  # slow to import, and most data sets never need it

        scalar: type[np.generic] = getattr(ml_dtypes, self.storage)
        return np.dtype(scalar)

    @property
    def is_builtin(self) -> bool:
        """Whether numpy has the type without help."""
        return not self.is_number or hasattr(np, self.storage)

    @property
    def is_string(self) -> bool:
        """Whether items are Python objects, each stored as a string of bytes."""
        return self.code == STRING_CODE

    @property
    def is_number(self) -> bool:
        return self.kind in _NUMBERS


NUMBERS = {
    name: DType(name, kind, name, code)
    for kind, codes in _NUMBERS.items()
    for name, code in codes.items()
}
_NUMBERS_BY_TYPE = {dtype.numpy: dtype for dtype in NUMBERS.values() if dtype.is_builtin}


def dtype_of(spec: Any) -> DType:
    """The type that a name, a numpy or PyTorch dtype, `str` or `bytes` stands for."""
    if isinstance(spec, np.dtype) and spec in _NUMBERS_BY_TYPE:
        return _NUMBERS_BY_TYPE[spec]
    dtype = named_dtype(_canonical(spec)) if isinstance(spec, str) else None
    if dtype is None and spec is not None:
        dtype = named_dtype(_numpy_name(spec))
    if dtype is None:
        shown = str(spec) if isinstance(spec, np.dtype) else spec
        raise TypeError(f"dtype {quote(shown)} is not supported")
    return dtype


def _canonical(name: str) -> str:
    return re.sub(", *", ", ", name) if "," in name else _ALIASES.get(name, name)


def _numpy_name(spec: Any) -> str:
    if type(spec).__module__ == "torch" and type(spec).__name__ == "dtype":
        return str(spec).removeprefix("torch.")
    try:
        dtype = np.dtype(spec)
    except (TypeError, ValueError, SyntaxError):
        return ""
    return {"U": "text", "T": "text", "S": "bytes"}.get(dtype.kind, dtype.name)


@lru_cache(maxsize=1024)
def named_dtype(name: str) -> DType | None:
    """The type with exactly this name, as the format spells it."""
    if name in NUMBERS:
        return NUMBERS[name]
    if name in ("text", "bytes"):
        return DType(name, "text" if name == "text" else "bytes", _BYTE, STRING_CODE)
    if match := re.fullmatch(r"bytes\[([1-9][0-9]{0,8})\]", name):
        return DType(name, "bytes", _BYTE, STRING_CODE, width=int(match[1]))
    if match := re.fullmatch(r"decimal\(([1-9][0-9]?), (0|-?[1-9][0-9]?)\)", name):
        precision, scale = int(match[1]), int(match[2])
        if precision > 76:
            return None
        width = 16 if precision <= 38 else 32
        return DType(name, "decimal", _BYTE, STRING_CODE, "", "", precision, scale, width)
    if match := re.fullmatch(rf"datetime64\[{_UNIT}(?:, ([\w/+:-]{{1,64}}))?\]", name):
        unit, zone = match[1], match[2] or ""
        return DType(name, "datetime", f"M8[{unit}]", _INT64_CODE, unit, zone)
    if match := re.fullmatch(rf"timedelta64\[{_UNIT}\]", name):
        return DType(name, "timedelta", f"m8[{match[1]}]", _INT64_CODE, match[1])
    if match := re.fullmatch(r"time64\[(s|ms|us|ns)\]", name):
        return DType(name, "time", f"m8[{match[1]}]", _INT64_CODE, match[1])
    return None


def as_bytes(array: Array) -> npt.NDArray[np.uint8]:
    """The array's bytes in C order, without a copy if it is contiguous."""
    return np.asarray(array).ravel().view(np.uint8)


def read_only(array: Array) -> Array:
    """A view that cannot be written to."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array
