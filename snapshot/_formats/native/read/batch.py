"""One stored batch: what its index says, and the check of all its bytes."""

from collections.abc import Iterable

from snapshot._formats.native.read.batch_type import BatchType, Projection, check_values
from snapshot._formats.native.read.run import audit_pages
from snapshot._formats.native.read.stored_columns import length_of
from snapshot._formats.native.read.table import Place, TensorTable
from snapshot._formats.native.spec.encodings import MAX_ENCODED_BYTES
from snapshot._formats.native.spec.entries import union_of
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.outline import read_extent
from snapshot._formats.native.spec.record_framing import padding, tensor_framing
from snapshot._formats.native.spec.statistics import are_valid_bounds, measure
from snapshot._model.columns import Column, size_bytes
from snapshot._model.types.dtypes import DType
from snapshot._model.types.mismatch import Path
from snapshot._proto.native_pb2 import FieldStatistics
from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata
from snapshot.errors import CorruptError, LimitError, UnsupportedError

# A batch past this is not read ahead of its turn.
LARGE_BATCH_BYTES = 16 << 20
# For less than this, handing a batch to another thread costs more than it saves.
SMALL_BATCH_BYTES = 256 << 10
# A disk fetches this much about as soon as one page.
_SMALL_READ_BYTES = 16 << 10


class StoredBatch:
    def __init__(
        self, metadata: SnapshotTensorMetadata, type: BatchType, frame_offset: int, place: Place
    ) -> None:
        self.metadata = metadata
        self.type = type
        self.place = place
        self._frame_offset = frame_offset
        self._string_bytes: dict[int, int] = {}
        if len(metadata.tensor_metadata) != type.num_tensors:
            raise self._wrong_index("it has the wrong number of tensors")
        if type.coded:
            self._string_bytes = {c.tensor: c.size_bytes for c in metadata.coded_strings}
            if max(self._string_bytes.values()) > MAX_ENCODED_BYTES:
                raise self._wrong_index("coded strings pass their size limit")

    def __len__(self) -> int:
        return len(self.place.records)

    def prefetch_small(self, projection: Projection, *, is_needed: bool) -> None:
        """Have the disk fetch the projection's small tensors whole, while their table is built.

        If no read needs the batch yet, they are fetched only if they are small together too.
        """
        described, small = self.metadata.tensor_metadata, []
        for number, _ in projection.tensors:
            pages, is_last = described[number].pages, number + 1 == len(described)
            stop = self._frame_offset if is_last else described[number + 1].pages.offset
            if stop - pages.offset <= _SMALL_READ_BYTES and pages.table:  # a constant has none
                small.append(range(pages.offset, stop))
        if is_needed or sum(map(len, small)) <= _SMALL_READ_BYTES:
            self.place.file.will_read([(span.start, len(span)) for span in union_of(small)])

    def add_to(self, table: TensorTable, projection: Projection) -> int:
        """Add the tensors of some fields to a table, and return the row of the first."""
        described = self.metadata.tensor_metadata
        tensors = [(described[number], like) for number, like in projection.tensors]
        for tensor, _ in tensors:
            if tensor.pages.HasField("table_extent"):
                tensor.pages.table = read_extent(self.place.file, tensor.pages.table_extent)
        try:
            first = table.add(self.place, tensors)
            projection.column.check_lengths(table, first)
            if length_of(projection.column, table, first) != len(self):
                raise ValueError("its tensors differ in length")
        except (LimitError, UnsupportedError) as error:
            error.file, error.offset = self.place.file.path, self._frame_offset
            error.records = self.place.records
            raise
        except ValueError as error:
            raise self._wrong_index(str(error)) from error
        return first

    def raw_bytes(self, tensors: Iterable[int]) -> int:
        """What those tensors' columns take in memory. Coded strings count as written out."""
        described, coded = self.metadata.tensor_metadata, self._string_bytes
        total = 0
        for number in tensors:
            if number in coded:
                total += 8 * (described[number].tensor_size_bytes // 4 + 1) + coded[number]
            elif number - 1 not in coded and number - 2 not in coded:
                total += described[number].tensor_size_bytes
        return total

    def raw_bytes_of(self, projection: Projection) -> int:
        return self.raw_bytes(number for number, _ in projection.tensors)

    @property
    def size_bytes(self) -> int:
        """What all its columns take in memory."""
        return self.raw_bytes_of(self.type.project(None))

    def statistics_of(self, path: Path, dtype: DType) -> FieldStatistics | None:
        """Those of a scalar field, if the batch has them."""
        stored, positions = self.metadata.statistics, self.type.scalar_fields
        if not stored or path not in positions:
            return None
        if len(stored) != len(positions):
            raise self._wrong_index("it has the wrong number of statistics")
        found = stored[positions[path]]
        if found.null_count > len(self) or not are_valid_bounds(found, dtype):
            raise self._wrong_index("its statistics do not suit their field")
        return found

    def audit(self, table: TensorTable, first: int) -> Column:
        """Check every byte of the batch, and that it decodes. `table` has all its tensors."""
        whole, start = self.type.project(None), self.metadata.record_offset
        held = [(start, self._frame_offset - start)] if self.size_bytes <= LARGE_BATCH_BYTES else []
        with self.place.file.holding(held):
            self._audit_framing(table, first)
            for tensor in range(first, first + len(whole.tensors)):
                audit_pages(table, tensor)
            column = whole.column.read(table, first, 0, len(self))
        if size_bytes(column) != self.raw_bytes(range(len(whole.tensors))):
            raise self.place.damage("some items belong to no record", start)
        check_values(whole.node, column, table, first)
        if (stored := self.metadata.statistics) and list(stored) != measure(whole.node, column):
            raise self._wrong_index("its statistics are not those of its values")
        return column

    def _audit_framing(self, table: TensorTable, first: int) -> None:
        gaps, expected, offset = [], [], self.metadata.record_offset
        for number, like in self.type.project(None).tensors:
            shape = (table.num_rows(first + number), *like.shape[1:])
            content_bytes = self.metadata.tensor_metadata[number].tensor_size_bytes
            framing = tensor_framing(like.dtype, shape, content_bytes)
            start, stored_bytes = table.extent(first + number)
            if start != offset + len(framing):
                framing = padding(offset + len(framing)) + framing
            if start != offset + len(framing):
                raise self.place.damage("a tensor is not where its index says", offset)
            gaps.append((offset, len(framing)))
            expected.append(framing)
            offset = start + stored_bytes
        if offset != self._frame_offset:
            raise self.place.damage("a batch does not end where its index starts", offset)
        found = self.place.file.read_many(gaps)
        for (start, _), data, framing in zip(gaps, found, expected, strict=True):
            if data != framing:
                raise self.place.damage("a tensor's framing is damaged", start)
        if checksum(b"".join(expected)) != self.metadata.framing_checksum:
            reason = "the framing's checksum does not match"
            raise self.place.damage(reason, self.metadata.record_offset)

    def _wrong_index(self, reason: str) -> CorruptError:
        return self.place.damage(f"a batch's index is wrong: {reason}", self._frame_offset)
