"""The column that `Dataset.snapshot` puts first when it has no `shard_func`.

It holds each record's position in the input. Nothing on disk marks it: the only clue is that,
with `stride` shards, shard `s` holds the positions `s`, `s + stride`, `s + 2 * stride` and so on.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind
from snapshot._formats.tensorflow.read import bulk_decoder
from snapshot._formats.tensorflow.read.blocks import Block
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.spec.cursor import Irregular
from snapshot._model.types import Field
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto.tensor_pb2 import DT_INT64
from snapshot.errors import CorruptError, SnapshotError

_SAMPLE_BYTES = 64 << 10
_HINT = "if the first component is the data set's own, open it with drop_position=False"


def may_have_positions(layout: FolderLayout) -> bool:
    return layout.kind is Kind.SNAPSHOT and len(layout.codes) > 1 and layout.codes[0] == DT_INT64


def find_stride(layout: FolderLayout) -> int | None:
    """The number of shards written, if every shard's first records start with positions."""
    if not may_have_positions(layout):
        return None
    steps: set[int] = set()
    for shard in layout.shards:
        sample = _sample(layout, shard.files)
        steps.update(np.diff(sample).tolist())
        if len(steps) > 1 or (sample and sample[0] != shard.id):
            return None
    least = max((shard.id for shard in layout.shards), default=0) + 1
    stride = steps.pop() if steps else least
    return stride if least <= stride < 1 << 20 else None


def _sample(layout: FolderLayout, files: range) -> list[int]:
    """The first few positions, as far as they can be read; damage is for readers to report."""
    sample: list[int] = []
    try:
        for number in files:
            file = RecordFile(layout, number, window=_SAMPLE_BYTES, verify=True)
            while len(sample) < 3 and (block := file.read()):
                sample += _positions(block).tolist()
            if len(sample) >= 3:
                break
    except SnapshotError:
        pass
    return sample


def _positions(block: Block) -> Any:
    try:
        return bulk_decoder.read_column(block.component(0), DT_INT64, Field("int64"))
    except (Irregular, Mismatch):
        return np.full(len(block), -1)


def check_positions(layout: FolderLayout, block: Block, first: int, stride: int) -> None:
    found, expected = _positions(block), first + stride * np.arange(len(block))
    if (wrong := found != expected).any():
        row = int(wrong.argmax())
        number, offset, _ = block.places[row].tolist()
        reason = f"expected the record at position {expected[row]}, got {found[row]}; {_HINT}"
        raise CorruptError(reason, file=layout.path_of(number), offset=offset)


def check_none_missing(layout: FolderLayout, counts: Sequence[int], stride: int) -> None:
    """Raise if a shard ends before a position that another shard has gone past."""
    held = {shard.id: count for shard, count in zip(layout.shards, counts, strict=True)}
    last = max((s + (count - 1) * stride for s, count in held.items()), default=-1)
    for shard_id in range(min(stride, last + 1)):
        if (position := shard_id + held.get(shard_id, 0) * stride) < last:
            state = "ends too soon" if shard_id in held else "is missing"
            reason = f"the shard {state}: no record has position {position}; {_HINT}"
            name = f"{layout.metadata.run_id}/{shard_id:08d}.shard"
            raise CorruptError(reason, file=layout.folder.path_of(name))
