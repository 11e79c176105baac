"""One or two items of an int64 tensor, in Python's arithmetic, which beats numpy's on so few.

Nearly every record has a label, an id or a pair of offsets. Those seldom compress, so their codes
are usually read where they lie in the map. Anything else goes through `run.py`.
"""

import struct

from snapshot._formats.native.read.run import read_codes, read_items
from snapshot._formats.native.read.table import TENSOR_BYTES, TensorTable, unpack_tensor

# By the size of a code. A constant or a counter stores none.
_FORMATS = {1: "B", 2: "H", 4: "I", 8: "q"}
_ONE_CODE = {size: struct.Struct(f"<{code}").unpack_from for size, code in _FORMATS.items()}
_TWO_CODES = {size: struct.Struct(f"<2{code}").unpack_from for size, code in _FORMATS.items()}


def read_integer(table: TensorTable, tensor: int, row: int) -> int:
    """A number whose low 64 bits are those of the item."""
    offset, first_page, page_items, length, number, base, step = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    scheme = table.schemes[number]
    if not (scheme.is_linear and 0 <= row < length):
        return int(read_items(table, tensor, row, row + 1)[0])
    if not (size := scheme.codec.code_size):
        code = 0
    elif scheme.is_in_place and not table.is_unread.view[first_page + row // page_items]:
        (code,) = _ONE_CODE[size](table.places[tensor].file.view, offset + row * size)
    else:
        (code,) = _ONE_CODE[size](read_codes(table, tensor, row, row + 1)[0])
    value: int = base + step * row + code
    return value


def read_bounds(table: TensorTable, tensor: int, row: int) -> tuple[int, int]:
    """Where a row's items start and stop, unchecked: `run.py` refuses a wrong range."""
    offset, first_page, page_items, length, number, base, step = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    scheme = table.schemes[number]
    if not (scheme.is_linear and 0 <= row < length - 1):
        start, stop = read_items(table, tensor, row, row + 2).tolist()
        return start, stop
    if not (size := scheme.codec.code_size):
        start = stop = 0
    elif (
        scheme.is_in_place
        and (row + 1) % page_items  # both codes are in one page
        and not table.is_unread.view[first_page + row // page_items]
    ):
        start, stop = _TWO_CODES[size](table.places[tensor].file.view, offset + row * size)
    else:
        start, stop = _TWO_CODES[size](read_codes(table, tensor, row, row + 2)[0])
    base += step * row
    return base + start, base + step + stop
