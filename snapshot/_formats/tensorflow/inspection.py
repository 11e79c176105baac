"""Validating and salvaging: one walk over every file, which goes on after damage."""

from collections.abc import Iterator
from dataclasses import replace

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.report import Problem, Report
from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind, Shard, find_layout
from snapshot._formats.tensorflow.read import naming, positions
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, Block
from snapshot._formats.tensorflow.read.decoder import Decoder, undecodable
from snapshot._formats.tensorflow.read.interleave import interleave
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.read.shards import check_file_count, check_shard_counts, share_out
from snapshot._formats.tensorflow.spec.streams import Codec
from snapshot._model.columns import Column
from snapshot._model.columns.selection import select
from snapshot._model.types import Node, leaves
from snapshot._model.types.mismatch import describe_path
from snapshot._progress import Progress
from snapshot._storage import Folder
from snapshot.errors import NotFoundError, SnapshotError, UnsupportedError


def validate(folder: Folder, *, threads: int, progress: Progress) -> Report:
    try:
        layout = find_layout(folder)
    except SnapshotError as error:
        kind = None if isinstance(error, NotFoundError) else "tensorflow"
        return Report(folder.path, kind, 0, (Problem.from_error(error),))
    walk = _Walk(layout, BLOCK_BYTES, is_salvage=False)
    total = sum(file.size for file in layout.files)
    for reader in walk.readers:
        while reader.read():
            progress(walk.finished_bytes + reader.file_position, total)
    progress(total, total)
    walk.check_counts()
    num_records = sum(reader.count for reader in walk.readers)
    return Report(folder.path, "tensorflow", num_records, (*walk.problems,), (*walk.unproven(),))


def salvage(folder: Folder, *, threads: int) -> tuple[Node, Iterator[Column | Problem]]:
    """The whole records before each file's damage, in the order of reading, and what was lost."""
    layout = find_layout(folder)
    slots, window = share_out(layout, None)
    walk = _Walk(layout, window, is_salvage=True)
    if (decoder := walk.decoder) is None:
        raise UnsupportedError("none of its fields can be read", file=folder.path)
    if walk.stride:
        reason = "field 0 is kept, though it looks like the position that Dataset.snapshot adds"
        walk.problems.append(Problem("warning", reason, layout.folder.path))

    def findings() -> Iterator[Column | Problem]:
        yield from map(decoder.decode, interleave((r.read for r in walk.readers), slots))
        walk.check_counts()
        yield from walk.problems

    return decoder.node, findings()


class _Walk:
    def __init__(self, layout: FolderLayout, window: int, *, is_salvage: bool) -> None:
        self.layout = layout
        self.is_salvage = is_salvage
        self.problems = list(layout.problems)
        self.finished_bytes = 0
        self.is_damaged = False
        self.has_unchecked_payloads = False
        self.stride = positions.find_stride(layout)
        self.decoder = self._decoder_of_readable_fields()
        self.readers = [_CarefulReader(self, shard, window) for shard in layout.shards]

    def _decoder_of_readable_fields(self) -> Decoder | None:
        # Salvage keeps what looks like a position, since it may be the data set's own.
        layout, first = self.layout, 1 if self.stride and not self.is_salvage else 0
        spec = layout.spec or naming.as_tuple(naming.flat_components(layout)[first:])
        unread = undecodable(spec, None)
        for path, what in unread.items():
            reason = f"{describe_path(path)} is {what}, so it cannot be read"
            problem = Problem.from_error(UnsupportedError(reason, file=layout.folder.path))
            self.problems.append(
                replace(problem, severity="error" if self.is_salvage else "warning")
            )
        kept = [path for path, _ in leaves(spec.root) if path not in unread]
        return Decoder(layout, spec, spec.root, select(kept) if unread else None) if kept else None

    def check_positions(self, block: Block, shard_id: int, count: int) -> None:
        """A record out of place is sound all the same, so the walk goes on in its file."""
        if not self.stride or self.is_damaged:
            return
        try:
            first = shard_id + count * self.stride
            positions.check_positions(self.layout, block, first, self.stride)
        except SnapshotError as error:
            self.problems.append(Problem.from_error(error))
            self.is_damaged = True

    def check_counts(self) -> None:
        layout, counts = self.layout, [reader.count for reader in self.readers]
        try:
            check_shard_counts(layout, counts, None if self.is_damaged else self.stride)
        except SnapshotError as error:
            self.problems.append(Problem.from_error(error))
        if layout.num_records is not None and sum(counts) > layout.num_records:
            reason = (
                f"it claims {layout.num_records} records, but the shards hold {sum(counts)}; "
                "TensorFlow repeats records when it resumes a save"
            )
            self.problems.append(Problem("warning", reason, layout.folder.path_of(METADATA_NAME)))

    def unproven(self) -> Iterator[str]:
        layout = self.layout
        yield "the metadata has no checksum" + (", nor has the spec" if layout.spec else "")
        if self.has_unchecked_payloads:
            yield f"the payloads of record version {layout.metadata.version} have no checksum"
        if layout.spec is None:
            yield "there is no spec to check the shapes against"
        if layout.kind is Kind.DISTRIBUTED:
            yield "no total is stored, so the loss of a stream's last chunks would not show"
            if any(file.num_records is None for file in layout.files):
                yield "a chunk's name has no count, so a cut between its records would not show"
        elif self.stride:
            yield "no count is stored, so the loss of the very last records would not show"
        elif layout.num_records is None:
            yield "no count is stored, so a lost file, or a cut between records, may not show"


class _CarefulReader:
    """Gives only records that decode. At damage it notes a problem and goes on to the next file."""

    def __init__(self, walk: _Walk, shard: Shard, window: int) -> None:
        self.count = 0
        self._walk = walk
        self._id = shard.id
        self._window = window
        self._unread = shard.files
        self._file: RecordFile | None = None
        self._count_in_file = 0

    @property
    def file_position(self) -> int:
        return self._file.stream.position if self._file else 0

    def read(self) -> Block | None:
        while self._unread:
            try:
                block, error = self._read_file(self._unread[0])
            except SnapshotError as raised:
                block, error = None, raised
            self.count += len(block or ())
            self._count_in_file += len(block or ())
            if error or block is None:
                self._leave_file(error)
            if block:
                return block
        return None

    def _read_file(self, number: int) -> tuple[Block | None, SnapshotError | None]:
        walk, layout = self._walk, self._walk.layout
        if self._file is None:
            self._file = self._open(number)
        if (block := self._file.read()) is None:
            check_file_count(layout, number, self._count_in_file)
            return None, None
        walk.check_positions(block, self._id, self.count)
        return walk.decoder.sound_part(block) if walk.decoder else (block, None)

    def _open(self, number: int) -> RecordFile:
        walk, layout = self._walk, self._walk.layout
        file = RecordFile(layout, number, window=self._window, verify=True, strict=True)
        if layout.metadata.version == 2 or not layout.files[number].size:
            return file
        if file.codec is not Codec.GZIP:
            walk.has_unchecked_payloads = True
        elif walk.is_salvage:
            # The one checksum comes last, and if it fails, every record before it is in doubt.
            stream = RecordFile(layout, number, window=BLOCK_BYTES, verify=True).stream
            while len(stream.read(BLOCK_BYTES)):
                pass
            if stream.damage and not stream.is_cut:
                raise stream.damage
        return file

    def _leave_file(self, error: SnapshotError | None) -> None:
        walk, number, count = self._walk, self._unread[0], self._count_in_file
        listed = walk.layout.files[number]
        if error:
            if walk.is_salvage:
                error.reason += f"; all after the file's first {count} records is lost"
            walk.problems.append(Problem.from_error(error))
            walk.is_damaged = True
        elif listed.num_records is not None and count > listed.num_records:
            reason = f"the chunk holds {count} records, but its name claims {listed.num_records}"
            walk.problems.append(Problem("warning", reason, walk.layout.path_of(number)))
        walk.finished_bytes += listed.size
        self._file, self._unread, self._count_in_file = None, self._unread[1:], 0
