"""Protobuf's wire format, by hand, so that a message can be written around a tensor's bytes.

The protobuf runtime would copy those bytes, and it has no public call for a varint.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MAX_MESSAGE_BYTES = (1 << 31) - 1
# Wire types.
_VARINT, _FIXED_64, _SIZED, _GROUP_START, _GROUP_END, _FIXED_32 = range(6)


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: Any, at: int) -> tuple[int, int]:
    """The number at `at` and where it ends, or a `ValueError`."""
    number = 0
    for count, byte in enumerate(bytes(data[at : at + 10])):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("a number does not end")


def field_spans(message: Any, field_number: int) -> Iterator[tuple[int, int]]:
    """Where each content of a repeated field starts and stops, in a message that has parsed."""
    at = depth = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        wire_type = tag & 7
        depth += (wire_type == _GROUP_START) - (wire_type == _GROUP_END)
        at += {_FIXED_64: 8, _FIXED_32: 4}.get(wire_type, 0)
        if wire_type in (_VARINT, _SIZED):
            number, at = read_varint(message, at)
        if wire_type == _SIZED:
            if tag >> 3 == field_number and not depth:
                yield at, at + number
            at += number


def number_field(field_number: int, number: int) -> bytes:
    return varint(field_number << 3) + varint(number)


@lru_cache(maxsize=4096)
def prefix(field_number: int, size: int) -> bytes:
    """What precedes the content of a bytes or message field."""
    return varint(field_number << 3 | _SIZED) + varint(size)


def sized_field(field_number: int, content: bytes) -> bytes:
    return prefix(field_number, len(content)) + content
