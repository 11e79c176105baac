"""The members of a tar archive, in order.

`tarfile` takes a damaged or missing header for the archive's end, and spends longer on each
header than it takes to store a photograph.
"""

import lzma
import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from snapshot._convert.files import InputFile

_BLOCK = 512
_END = bytes(_BLOCK)
_BUFFER_BYTES = 1 << 20
_NAME, _SIZE, _CHECKSUM = slice(0, 100), slice(124, 136), slice(148, 156)
_KIND, _MAGIC, _PREFIX = slice(156, 157), slice(257, 263), slice(345, 500)
_FILE_KINDS = (b"0", b"\0", b"7")
_FOLDER, _PAX, _PAX_GLOBAL, _LONG_NAME, _LONG_LINK = b"5", b"x", b"g", b"L", b"K"
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}
_XZ_MAGIC = b"\xfd7zXZ\0"


def is_tar(file: InputFile) -> bool:
    return file.head(_BLOCK)[_MAGIC].startswith(b"ustar")


def members(file: InputFile, raw: Any) -> Iterator[tuple[str, Any]]:
    """Each file's name and buffer, which is None for a link or the like. Damage is a ValueError."""
    try:
        yield from _members(_decompressed(file, raw))
    except lzma.LZMAError as error:
        raise ValueError(str(error)) from error


def _decompressed(file: InputFile, raw: Any) -> Any:
    head = b"" if is_tar(file) else file.head(len(_XZ_MAGIC))
    codec = next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)
    if head == _XZ_MAGIC:
        raw = lzma.LZMAFile(raw)  # noqa: SIM115 (the caller closes the file)
    elif codec is None and isinstance(raw, pa.BufferReader):
        return raw  # a map, of which members are views
    return pa.input_stream(raw, compression=codec, buffer_size=_BUFFER_BYTES)


def _members(stream: Any) -> Iterator[tuple[str, Any]]:
    extended: dict[bytes, bytes] = {}  # what earlier headers say of the next member
    while (header := stream.read(_BLOCK)) != _END:
        _check(header)
        size = int(extended[b"size"]) if b"size" in extended else _number(header[_SIZE])
        padded = size + -size % _BLOCK
        data = stream.read_buffer(padded) if size > 0 else pa.py_buffer(b"")
        if size < 0 or data.size < padded:
            raise ValueError("it ends in the middle of a member")
        data, kind = data.slice(0, size), header[_KIND]
        if kind == _PAX:
            extended |= _pax_records(data.to_pybytes())
        elif kind == _LONG_NAME:
            extended[b"path"] = _string(data.to_pybytes())
        elif kind not in (_PAX_GLOBAL, _LONG_LINK):
            if any(key.startswith(b"GNU.sparse") for key in extended) or kind == b"S":
                raise NotImplementedError("it holds a sparse file; pack it without --sparse")
            if kind != _FOLDER:
                name = extended.get(b"path") or _name_in(header)
                yield name.decode(errors="backslashreplace"), data if kind in _FILE_KINDS else None
            extended = {}
    # Reading on also has a codec verify its checksum.
    while rest := stream.read(_BUFFER_BYTES):
        if rest.strip(b"\0"):
            raise ValueError("there is data after its end, as if it were damaged or two archives")


def _check(header: bytes) -> None:
    if len(header) < _BLOCK:
        raise ValueError("it is cut short")
    # The low half of Adler-32 is one more than the sum of the bytes, for up to 256 of them.
    total = (zlib.adler32(header[:256]) & 0xFFFF) + (zlib.adler32(header[256:]) & 0xFFFF) - 2
    stored = header[_CHECKSUM]
    if b"%o" % (total - sum(stored) + 8 * ord(" ")) != stored.strip(b" \0").lstrip(b"0"):
        raise ValueError("a header is damaged")


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for 8 GiB or more
        return int.from_bytes(field[1:])
    return int(field.strip(b" \0") or b"0", 8)


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name_in(header: bytes) -> bytes:
    name = _string(header[_NAME])
    prefix = _string(header[_PREFIX]) if header[_MAGIC] == b"ustar\0" else b""
    return prefix + b"/" + name if prefix else name


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Each is `LENGTH key=value` and a line end, and counts its own length."""
    records, start = {}, 0
    while start < len(data):
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if end <= space:
            raise ValueError("an extended header is damaged")
        key, _, records[key] = data[space + 1 : end - 1].partition(b"=")
        start = end
    return records
