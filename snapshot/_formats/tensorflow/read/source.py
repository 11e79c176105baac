"""An open TensorFlow snapshot."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from snapshot._formats.base import Sizes, StoredSnapshot
from snapshot._formats.source import Source
from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind, find_layout
from snapshot._formats.tensorflow.read import positions, record_type
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, PLACE, Block, merge, scale_for
from snapshot._formats.tensorflow.read.decoder import Decoder
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.read.shards import Reading
from snapshot._formats.tensorflow.spec.element_spec import Spec, stored_fields
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._storage import Folder
from snapshot._threads import map_threaded
from snapshot.errors import SchemaError, UnfinalizedError

# `len` keeps the index that it finds on its way only up to this size.
_MAX_UNASKED_INDEX_RECORDS = 1_000_000
# Files stay open so that a compressed one need not be read from its start again.
_MAX_OPEN_FILES = 64
_OPEN_FILE_WINDOW_BYTES = 256 << 10


def open_source(
    folder: Folder,
    *,
    verify: bool,
    schema: Node | None,
    allow_unfinalized: bool,
    cycle_length: int | None,
    drop_position: bool | None,
    threads: int,
) -> Source:
    if isinstance(cycle_length, bool) or not isinstance(cycle_length, int | np.integer | None):
        raise TypeError(f"cycle_length must be an integer or None, not {cycle_length!r}")
    if cycle_length is not None and (cycle_length := int(cycle_length)) < 1:
        raise ValueError(f"cycle_length must be at least 1, not {cycle_length}")
    if drop_position not in (None, True, False):
        raise TypeError(f"drop_position must be True, False or None, not {drop_position!r}")
    layout = find_layout(folder)
    for problem in layout.problems:
        is_allowed = allow_unfinalized and problem.kind is UnfinalizedError
        if problem.severity == "error" and not is_allowed:
            raise problem.to_error()
    spec, stride = layout.spec, None
    if spec is None:
        drop_position, stride = _settle_positions(layout, schema, drop_position)
        components = record_type.flat_components(layout)[1 if drop_position else 0 :]
        spec = (
            record_type.with_names(components, schema)
            if schema
            else record_type.as_tuple(components)
        )
    elif schema is not None:
        record_type.check_schema(spec.root, schema)
    reading = Reading(layout, verify, cycle_length, stride)
    return _TensorFlowSource(reading, spec, schema or spec.root, threads)


def _settle_positions(
    layout: FolderLayout, schema: Node | None, drop: bool | None
) -> tuple[bool, int | None]:
    """Whether to drop the first component, and the stride to check it against."""
    if layout.kind is not Kind.SNAPSHOT:
        return False, None
    if drop and not positions.may_have_positions(layout):
        reason = "drop_position=True, but the records do not start with an added int64"
        raise SchemaError(reason, file=layout.folder.path)
    if drop is None and schema is not None:
        num_fields = len(list(stored_fields(schema, by_key=False)))
        drop = positions.may_have_positions(layout) and num_fields < len(layout.codes)
        # Unless the values are positions, a field was left out by mistake.
        stride = positions.find_stride(layout) if drop else None
        return stride is not None, stride
    stride = None if drop is False else positions.find_stride(layout)
    if drop is None and stride:
        warnings.warn(
            f"{layout.folder.path}: dropping the first component, which looks like the position "
            "that Dataset.snapshot adds; pass drop_position=True or False to settle it",
            stacklevel=5,
        )
    return bool(drop or stride), stride


class _TensorFlowSource(Source, StoredSnapshot):
    format = "tensorflow"

    def __init__(self, reading: Reading, spec: Spec, root: Node, threads: int) -> None:
        self.path = reading.layout.folder.path
        self.root = root
        self.metadata = reading.layout.metadata
        self.attrs = {}
        self.threads = threads
        self._reading = reading
        self._layout = reading.layout
        self._spec = spec
        self._length: int | None = None
        self._index: Array | None = None  # each record's place
        self._open_files: dict[int, RecordFile] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None, "_open_files": {}}

    @property
    def stored(self) -> StoredSnapshot:
        return self

    def __len__(self) -> int:
        # No count on disk will do: a resumed save holds more records than it claims.
        return self._survey(_MAX_UNASKED_INDEX_RECORDS) if self._length is None else self._length

    def _survey(self, max_index_records: float) -> int:
        length, index = 0, bytearray()
        for block in self._reading.blocks(0, self.threads):
            length += len(block)
            if length <= max_index_records:
                index += block.places.tobytes()
        if length <= max_index_records:
            self._index = np.frombuffer(index, PLACE)
        self._length = length
        return length

    def _places(self) -> Array:
        while (index := self._index) is None:
            self._survey(np.inf)
        return index

    def _decoder(self, selection: Selection) -> Decoder:
        return Decoder(self._layout, self._spec, self.root, selection)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        decoder = self._decoder(selection)
        if stop is not None and (start or self._index is not None):
            return map(decoder.decode, self._fetch_in_pieces(self._places()[start:stop]))
        return map(decoder.decode, self._stream(start, stop))

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return self._decoder(selection).decode(self._fetch(self._places()[indices]))

    def _stream(self, start: int, stop: int | None) -> Iterator[Block]:
        blocks = self._reading.blocks(start, self.threads)
        while start != stop and (block := next(blocks, None)):
            block = block[: None if stop is None else stop - start]
            start += len(block)
            yield block
            del block

    def _fetch_in_pieces(self, places: Array) -> Iterator[Block]:
        # Where the files cannot all stay open, each piece would decompress them anew.
        are_open = len(self._layout.files) <= _MAX_OPEN_FILES
        limit = BLOCK_BYTES * (scale_for(len(self._layout.codes)) if are_open else 16)
        while len(places):
            count = max(int(places["size"][: limit // 16].cumsum().searchsorted(limit)), 1)
            yield self._fetch(places[:count])
            places = places[count:]

    def _fetch(self, places: Array) -> Block:
        """Reads each record once, and each file from front to back."""
        order = np.lexsort((places["offset"], places["file"]))
        places = places[order]
        is_new = np.append(True, places[1:] != places[:-1])
        rows = np.empty(len(order), np.int64)
        rows[order] = is_new.cumsum() - 1
        places = places[is_new]
        by_file = np.split(places, np.flatnonzero(np.diff(places["file"])) + 1)
        threads = max(self.threads, self._layout.folder.concurrent_reads)
        return merge(map_threaded(self._fetch_from_file, by_file, threads)).take(rows)

    def _fetch_from_file(self, places: Array) -> Block:
        number, verify = int(places["file"][0]), self._reading.verify
        # A file is out of the cache while in use, so no two threads share it.
        file = self._open_files.pop(number, None)
        if file is None:
            file = RecordFile(self._layout, number, window=_OPEN_FILE_WINDOW_BYTES, verify=verify)
        block = file.fetch(places)
        self._open_files[number] = file
        for stale in list(self._open_files)[:-_MAX_OPEN_FILES]:
            self._open_files.pop(stale, None)
        return block

    def sizes(self, max_shards: int | None) -> Sizes:
        return Sizes(len(self._layout.shards), sum(file.size for file in self._layout.files))

    def close(self) -> None:
        self._index = None
        self._open_files = {}
