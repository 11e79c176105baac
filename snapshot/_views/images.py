"""A view in which a field of image files has become their pixels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from snapshot._formats.source import Source
from snapshot._model.columns import (
    Column,
    Group,
    Lists,
    Runs,
    children_of,
    cut,
    lists_of,
    offsets_of,
    rows,
    runs_of,
    size_bytes,
)
from snapshot._model.columns.layout import without_nulls
from snapshot._model.columns.memory import allocate
from snapshot._model.columns.selection import (
    Selection,
    node_at,
    project,
    replace_nodes,
)
from snapshot._model.types import Field, Node, Struct, describe, dtype_codes
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._threads import map_threaded
from snapshot._views.base import Records, View, numbered
from snapshot._views.pixels import Size, decode_image

_PIECE_BYTES = 8 << 20


class DecodedImages(View):
    """Its records count as large as the files, whose pixels are not known without decoding."""

    def __init__(self, source: Source, path: Path, size: Size | None) -> None:
        node = node_at(source.root, path)
        if not _is_bytes(node.members.get("bytes") if isinstance(node, Struct) else node):
            raise TypeError(
                f"cannot decode {describe_path(path)}: it is {describe(node)}, "
                "not bytes or a dict with 'bytes'"
            )
        attrs = node.attrs if isinstance(node, Field) else None
        pixels = Field("uint8", (*(size or (None, None)), 3), nullable=node.nullable, attrs=attrs)
        super().__init__(source, replace_nodes(source.root, {path: pixels}))
        self._path, self._size = path, size
        codes = tuple(dtype_codes(self.root))
        self.metadata = replace(source.metadata, graph_hash="", dtype=codes)
        self.is_whole, self.is_computed = False, True

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return self._stream(self.source.scan(start, stop, selection), start, selection)

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return self._stream(self.source.scan_at(indices, selection), indices, selection)

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if stop - start != 1:
            return super().read(start, stop, selection)
        return self._decode(self.source.read(start, stop, selection), range(start, stop), selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return self._decode(self.source.take(indices, selection), indices, selection)

    def lengths(self, path: Path) -> Array:
        return Source.lengths(self, path) if path == self._path else self.source.lengths(path)

    def _stream(
        self, pieces: Iterator[Column], records: int | Array, selection: Selection
    ) -> Iterator[Column]:
        """Pieces start small, since a file's size tells little of its pixels'."""
        count = self.threads

        def split(piece: Column) -> Iterator[Column]:
            while len(piece):
                part = next(cut(piece, _PIECE_BYTES, count))
                piece = rows(piece, len(part), len(piece))
                yield part

        for part, numbers in numbered(chain.from_iterable(map(split, pieces)), records):
            result = self._decode(part, numbers, selection)
            count = max(len(result) * _PIECE_BYTES // max(size_bytes(result), 1), self.threads)
            yield result

    def _decode(self, column: Column, records: Records, selection: Selection) -> Column:
        before, after = project(self.source.root, selection), project(self.root, selection)
        return self._decode_within(before, after, column, np.asarray(records))

    def _decode_within(self, before: Node, after: Node, column: Column, records: Array) -> Column:
        """The images are where the two types differ."""
        if before == after:
            return column
        values = without_nulls(before, column)
        if before.nullable:
            records = records[np.diff(lists_of(column).offsets) > 0]
        if isinstance(before, Struct) and isinstance(after, Struct):
            members = zip(before.children, after.children, children_of(values), strict=True)
            values = Group(tuple(self._decode_within(*member, records) for member in members))
        else:
            values = self._decode_files(self._files(before, values, records), records)
        return Lists(lists_of(column).offsets, values) if before.nullable else values

    def _files(self, node: Node, values: Column, records: Array) -> Runs:
        if isinstance(node, Struct):
            values = children_of(values)[list(node.members).index("bytes")]
            if node.members["bytes"].nullable:
                if len(missing := records[np.diff(lists_of(values).offsets) == 0]):
                    raise self._failure(missing[0], "its 'bytes' are null, and no path is opened")
                values = lists_of(values).items
        return runs_of(values)

    def _decode_files(self, files: Runs, records: Array) -> Column:
        def decode(row: int) -> Array:
            try:
                return decode_image(files.items[bounds[row] : bounds[row + 1]], self._size)
            except MemoryError:
                raise
            except Exception as error:  # Pillow's decoders raise many kinds
                raise self._failure(records[row], str(error)) from error

        count, bounds = len(files), files.offsets.tolist()
        if self._size is not None:
            height, width = self._size
            stacked = allocate(count * height * width * 3).reshape(count, height, width, 3)
            map_threaded(lambda n: np.copyto(stacked[n], decode(n)), range(count), self.threads)
            return stacked
        images = map_threaded(decode, range(count), self.threads)
        shapes = np.array([image.shape for image in images], np.int64).reshape(count, 3)
        items = np.concatenate([np.empty(0, np.uint8), *images], axis=None)
        return Group((shapes, Lists(offsets_of(shapes.prod(axis=1)), items)))

    def _failure(self, record: int, reason: str) -> Exception:
        mismatch = Mismatch(f"cannot decode the image: {reason}")
        mismatch.path = self._path
        return mismatch.to_error(int(record))


def _is_bytes(node: Node | None) -> bool:
    return isinstance(node, Field) and node.shape == () and node.item.kind == "bytes"
