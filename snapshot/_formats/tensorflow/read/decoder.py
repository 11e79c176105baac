"""Blocks as columns."""

from collections.abc import Iterable, Iterator

import numpy as np

from snapshot._formats.tensorflow.folder_layout import FolderLayout
from snapshot._formats.tensorflow.read import bulk_decoder
from snapshot._formats.tensorflow.read.blocks import Block
from snapshot._formats.tensorflow.spec.cursor import Cursor, Irregular
from snapshot._formats.tensorflow.spec.element_spec import Spec
from snapshot._formats.tensorflow.spec.tensors import DenseReader, parse_tensor
from snapshot._formats.tensorflow.spec.variants import read_variant
from snapshot._model.columns import Column, Lists, blank, group
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import Selection, project
from snapshot._model.python.encode import Context, encoder_for
from snapshot._model.types import Field, Node, Struct
from snapshot._model.types.dtypes import VARIANT_CODE
from snapshot._model.types.mismatch import Key, Mismatch, Path, describe_path
from snapshot.errors import CorruptError, SchemaError, SnapshotError, UnsupportedError

# What a block's tensors may grow by, where their lists of items are shorter than their shapes.
_MAX_PADDING_BYTES = 64 << 20


class _Fault(Exception):
    def __init__(self, row: int, error: SnapshotError) -> None:
        self.row = row
        self.error = error


class Decoder:
    """Decodes the selected fields of `spec`, and gives them the types that they have in `root`."""

    def __init__(self, layout: FolderLayout, spec: Spec, root: Node, selection: Selection) -> None:
        self._layout = layout
        self._spec = spec
        self._selection = selection
        self._stored, self.node = project(spec.root, selection), project(root, selection)
        first = len(layout.codes) - len(spec.components)  # 1 if positions are dropped
        self._numbers = {path: number for number, path in enumerate(spec.components, first)}
        for reason in undecodable(spec, selection).values():
            raise UnsupportedError(f"{reason}; select the other fields", file=layout.folder.path)

    def decode(self, block: Block) -> Column:
        try:
            return self._decode(block)
        except _Fault as fault:
            raise fault.error from None

    def sound_part(self, block: Block) -> tuple[Block, SnapshotError | None]:
        """The records before the first that does not decode, and what is wrong with that one."""
        error = None
        while len(block):
            try:
                self._decode(block)
                break
            except _Fault as fault:
                block, error = block[: fault.row], fault.error
        return block, error

    def _decode(self, block: Block) -> Column:
        reader = DenseReader(_MAX_PADDING_BYTES)
        column = self._column(block, self._spec.root, self._selection, (), reader)
        try:
            return conform(column, self._stored, self.node)
        except Mismatch as mismatch:
            raise self._fault(block, mismatch, SchemaError) from None

    def _column(
        self, block: Block, node: Node, selection: Selection, path: Path, reader: DenseReader
    ) -> Column:
        if isinstance(node, Struct):
            children = [
                self._column(block, node.members[key], inner, (*path, key), reader)
                for key, inner in _kept_members(node, selection)
            ]
            return group(children, len(block))
        if not isinstance(node, Field):
            return Lists(np.zeros(len(block) + 1, np.int64), blank(0))
        number, code = self._numbers[path], self._spec.components[path].code
        try:
            return bulk_decoder.read_column(block.component(number), code, node)
        except (Irregular, Mismatch):
            pass
        try:
            return read_one_by_one(block.component(number), code, node, reader)
        except Mismatch as mismatch:
            mismatch.path = path
            raise self._fault(block, mismatch, CorruptError) from None

    def _fault(self, block: Block, mismatch: Mismatch, kind: type[SnapshotError]) -> _Fault:
        row = mismatch.row or 0
        number, offset, _ = block.places[row].tolist()
        reason = f"{describe_path(mismatch.path)}: {mismatch.reason}"
        return _Fault(row, kind(reason, file=self._layout.path_of(number), offset=offset))


def undecodable(spec: Spec, selection: Selection) -> dict[Path, str]:
    """The selected fields that have no type, each with the reason to give."""
    return {
        path: f"{describe_path(path)} is {content}, so it cannot be read"
        for path in _selected_paths(spec.root, selection, ())
        if path in spec.components and isinstance(content := spec.components[path].content, str)
    }


def _selected_paths(node: Node, selection: Selection, path: Path) -> Iterator[Path]:
    if isinstance(node, Struct):
        for key, inner in _kept_members(node, selection):
            yield from _selected_paths(node.members[key], inner, (*path, key))
    else:
        yield path


def _kept_members(node: Struct, selection: Selection) -> Iterable[tuple[Key, Selection]]:
    return ((key, None) for key in node.members) if selection is None else selection


def read_one_by_one(tensors: Cursor, code: int, field: Field, reader: DenseReader) -> Column:
    encoder, view, cells = encoder_for(field, Context(converts=False)), tensors.data.data, []
    try:
        for start, stop in zip(tensors.at.tolist(), tensors.stops.tolist(), strict=True):
            tensor = parse_tensor(view[start:stop], code)
            is_variant = code == VARIANT_CODE
            value = read_variant(tensor, field, reader) if is_variant else reader.read(tensor)
            cells.append(encoder.encode(value))
    except Mismatch as mismatch:
        raise Mismatch(mismatch.reason, len(cells)) from None
    return encoder.assemble(cells)
