"""A commit's metadata, stored as its difference from that of the commit before."""

from typing import NamedTuple

import zstandard

from snapshot._formats.base import MAX_METADATA_BYTES
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.frames import checksum, parse
from snapshot._formats.native.spec.manifest import Lineage, stated_checksum
from snapshot._proto import native_pb2
from snapshot.errors import CorruptError

_MAGIC = b"\x89DIF"
_PREFIX_BYTES = len(_MAGIC) + 8
_MIN_WINDOW_BITS, _MAX_HASH_BITS = 10, 24


class Difference(NamedTuple):
    lineage: Lineage
    checksum: int  # the one that the resulting metadata states
    frame: bytes
    path: str

    def apply(self, earlier: bytes) -> bytes:
        """The metadata, whose own checksum is still to be verified."""
        try:
            if 0 < (zstd.declared_size(self.frame) or 0) <= MAX_METADATA_BYTES:
                return zstandard.ZstdDecompressor(_as_dictionary(earlier)).decompress(self.frame)
        except zstandard.ZstdError:
            pass
        raise CorruptError("this does not follow from the commit before", file=self.path, offset=0)


def encode_difference(earlier: bytes, metadata: bytes, lineage: Lineage) -> bytes:
    # Matches lie a whole file back, which is further than zstd looks unasked.
    bits = max((len(earlier) + len(metadata)).bit_length(), _MIN_WINDOW_BITS)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=bits, hash_log=min(bits - 2, _MAX_HASH_BITS), min_match=7
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_as_dictionary(earlier), compression_params=parameters
    )
    body = native_pb2.Difference(
        lineage=native_pb2.Lineage(**lineage._asdict()),
        checksum=stated_checksum(metadata),
        frame=compressor.compress(metadata),
    ).SerializeToString()
    return _MAGIC + checksum(body).to_bytes(8, "little") + body


def decode_difference(data: bytes, path: str) -> Difference | None:
    """None if the file is of another kind."""
    if not data.startswith(_MAGIC):
        return None
    body = data[_PREFIX_BYTES:]
    if data[len(_MAGIC) : _PREFIX_BYTES] != checksum(body).to_bytes(8, "little"):
        raise CorruptError("the file's checksum does not match", file=path, offset=0)
    found = parse(native_pb2.Difference, body, path)
    lineage = Lineage(found.lineage.mode, found.lineage.parent_run_id, found.lineage.generation)
    return Difference(lineage, found.checksum, found.frame, path)


def _as_dictionary(content: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT)
