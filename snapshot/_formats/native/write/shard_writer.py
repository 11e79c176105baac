"""Writing one shard from start to end: a header, batches, and the index that seals it."""

import secrets

from xxhash import xxh3_64

from snapshot._formats.native.spec import frames
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.frames import Frame
from snapshot._formats.native.spec.outline import add_outline
from snapshot._formats.native.spec.record_framing import dtype_code, padding, tensor_framing
from snapshot._formats.native.write.packing import PackedBatch, PackedTensor
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import Bytes, Output

# A reader loads a shard's whole index, so data that compresses to nothing must not grow it forever.
_MAX_INDEX_BYTES = 8 << 20
_MAX_BATCHES = 4096
_BUFFER_BYTES = 64 << 10


class ShardWriter:
    def __init__(self, name: str, output: Output, header: Frame) -> None:
        self._name = name
        self._output = output
        self._buffer = bytearray()
        self._last_frame = header
        self._dictionaries: set[int] = set()
        self._index = native_pb2.ShardIndex(
            header_size_bytes=header.end, header_checksum=header.checksum
        )
        self._index_bytes = self._index_offset = self._num_records = self._raw_bytes = 0

    @classmethod
    def start(cls, name: str, output: Output, header: native_pb2.ShardHeader) -> "ShardWriter":
        marker = secrets.token_bytes(frames.MARKER_BYTES)
        frame, data = frames.encode_frame(frames.HEADER, marker, 0, 0, header.SerializeToString())
        writer = cls(name, output, frame)
        writer._buffer += data
        return writer

    @property
    def entry(self) -> ShardEntry:
        """The shard as far as it is written."""
        last = self._last_frame
        return ShardEntry(
            self._name,
            last.end,
            self._num_records,
            last.checksum,
            self._index_offset,
            self._raw_bytes,
        )

    def is_full(self, max_bytes: int) -> bool:
        return (
            self._offset >= max_bytes
            or self._index_bytes >= _MAX_INDEX_BYTES
            or len(self._index.batches) >= _MAX_BATCHES
        )

    def append(self, layout: bytes, packed: PackedBatch) -> None:
        for dictionary in packed.dictionaries:
            if dictionary.checksum not in self._dictionaries:
                self.count_dictionary(self._put_frame(frames.DICTIONARY, dictionary.content))
        batch = snapshot_pb2.SnapshotTensorMetadata(
            num_records=packed.num_records,
            layout=layout,
            record_offset=self._offset,
            coded_strings=packed.coded_strings,
            statistics=packed.statistics,
        )
        framing_checksum = xxh3_64()
        for tensor in packed.tensors:
            framing = tensor_framing(tensor.dtype, tensor.shape, tensor.size_bytes)
            if not tensor.codec.is_compressed and tensor.size_bytes and tensor.codec.code_size:
                framing = padding(self._offset + len(framing)) + framing
            framing_checksum.update(framing)
            self._put(framing)
            self._put_pages(tensor, batch.tensor_metadata.add())
        batch.framing_checksum = framing_checksum.intdigest()
        frame = self._put_frame(frames.BATCH, batch.SerializeToString())
        self.count_batch(frame, packed.num_records, packed.raw_bytes)

    def count_dictionary(self, frame: Frame) -> None:
        """Add to the index a zstd dictionary that is already in the file."""
        self._index.dictionaries.add(frame_offset=frame.offset, content=frame.payload)
        self._dictionaries.add(frames.checksum(frame.payload))
        self._index_bytes += len(frame.payload)

    def count_batch(self, frame: Frame, num_records: int, raw_bytes: int) -> None:
        """Add to the index a batch that is already in the file."""
        self._index.batches.add(
            frame_offset=frame.offset, num_records=num_records, tensor_metadata=frame.payload
        )
        self._last_frame = frame
        self._index_bytes += len(frame.payload)
        self._num_records += num_records
        self._raw_bytes += raw_bytes

    def sync(self) -> None:
        self._output.sync()

    def seal(self) -> ShardEntry:
        add_outline(self._index, self._offset)
        self._last_frame = self._put_frame(frames.INDEX, self._index.SerializeToString())
        self._index_offset = self._last_frame.offset
        self._output.finish()
        return self.entry

    def abandon(self) -> None:
        self._output.abandon()

    @property
    def _offset(self) -> int:
        return self._output.size + len(self._buffer)

    def _put_pages(self, tensor: PackedTensor, metadata: snapshot_pb2.TensorMetadata) -> None:
        metadata.dtype = dtype_code(tensor.dtype)  # type: ignore[assignment]
        metadata.tensor_size_bytes = tensor.size_bytes
        for size in tensor.shape:
            metadata.tensor_shape.dim.add(size=size)
        pages = metadata.pages
        pages.offset, pages.page_size_bytes = self._offset, tensor.page_bytes
        tensor.codec.describe(pages)
        tensor.encoded.describe(pages)
        whole, table = xxh3_64(), bytearray()
        for run in tensor.runs:
            whole.update(run.data)
            table += run.table
            self._put(run.data)
        pages.table, pages.checksum = bytes(table), whole.intdigest()

    def _put_frame(self, kind: bytes, payload: bytes) -> Frame:
        marker = self._last_frame.marker
        frame, data = frames.encode_frame(kind, marker, self._offset, self._num_records, payload)
        self._put(data)
        self._flush()
        return frame

    def _put(self, data: Bytes) -> None:
        if len(self._buffer) + len(data) > _BUFFER_BYTES:
            self._flush()
        if len(data) > _BUFFER_BYTES:
            self._output.write(data)
        else:
            self._buffer += data

    def _flush(self) -> None:
        if self._buffer:
            self._output.write(bytes(self._buffer))
            self._buffer.clear()
