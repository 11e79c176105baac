"""Validating and salvaging: one walk over every file, which goes on after damage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.report import Problem, Report
from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind, find_layout
from snapshot._formats.tensorflow.read import positions, record_type
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, Block
from snapshot._formats.tensorflow.read.decoder import Decoder, undecodable
from snapshot._formats.tensorflow.read.interleave import interleave
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.read.shards import Checks, ShardReader, share_out
from snapshot._formats.tensorflow.spec.streams import Codec
from snapshot._model.columns import Column
from snapshot._model.columns.selection import select
from snapshot._model.types import Node, leaves
from snapshot._progress import Progress
from snapshot._storage import Folder
from snapshot.errors import NotFoundError, SnapshotError, UnsupportedError


def validate(folder: Folder, *, threads: int, progress: Progress) -> Report:
    try:
        layout = find_layout(folder)
    except SnapshotError as error:
        kind = None if isinstance(error, NotFoundError) else "tensorflow"
        return Report(folder.path, kind, 0, (Problem.from_error(error),))
    _, window = share_out(layout, cycle_length=1)
    walk = _Walk(layout, window, is_salvage=False)
    total, counts = sum(file.size for file in layout.files), []
    for shard in layout.shards:
        reader = ShardReader(shard, walk)
        while reader.read():
            in_file = reader.file.stream.position if reader.file else 0
            progress(walk.finished_bytes + in_file, total)
        counts.append(reader.count)
    progress(total, total)
    walk.check_counts(counts)
    return Report(folder.path, "tensorflow", sum(counts), (*walk.problems,), (*walk.unproven(),))


def salvage(folder: Folder, *, threads: int) -> tuple[Node, Iterator[Column | Problem]]:
    """The whole records before each file's damage, in the order of reading, and what was lost."""
    layout = find_layout(folder)
    slots, window = share_out(layout, None)
    walk = _Walk(layout, window, is_salvage=True)
    if (decoder := walk.decoder) is None:
        raise UnsupportedError("none of its fields can be read", file=folder.path)
    if walk.has_positions:
        reason = "field 0 is kept, though it looks like the position that Dataset.snapshot adds"
        walk.problems.append(Problem("warning", reason, layout.folder.path))

    def findings() -> Iterator[Column | Problem]:
        readers = [ShardReader(shard, walk) for shard in layout.shards]
        blocks = interleave((reader.read for reader in readers), slots, len(layout.codes))
        yield from map(decoder.decode, blocks)
        walk.check_counts([reader.count for reader in readers])
        yield from walk.problems

    return decoder.node, findings()


class _Walk(Checks):
    """Hands on only records that decode. At damage it notes a problem, and leaves the file."""

    def __init__(self, layout: FolderLayout, window: int, *, is_salvage: bool) -> None:
        super().__init__(layout, window, positions.find_stride(layout), verify=True)
        self.is_salvage = is_salvage
        self.problems = list(layout.problems)
        self.finished_bytes = 0
        self.has_unchecked_payloads = False
        self.has_positions = self.stride is not None
        self.decoder = self._decoder_of_readable_fields()

    def _decoder_of_readable_fields(self) -> Decoder | None:
        # Salvage keeps what looks like a position, since it may be the data set's own.
        layout, first = self.layout, 1 if self.stride and not self.is_salvage else 0
        spec = layout.spec or record_type.as_tuple(record_type.flat_components(layout)[first:])
        unread = undecodable(spec, None)
        for reason in unread.values():
            problem = Problem("error", reason, layout.folder.path, kind=UnsupportedError)
            self.problems.append(
                problem if self.is_salvage else replace(problem, severity="warning")
            )
        kept = [path for path, _ in leaves(spec.root) if path not in unread]
        return Decoder(layout, spec, spec.root, select(kept) if unread else None) if kept else None

    def _note(self, damage: SnapshotError) -> None:
        self.problems.append(Problem.from_error(damage))
        self.stride = None  # after a loss, no later position is as expected

    def open_file(self, number: int) -> RecordFile:
        layout = self.layout
        file = RecordFile(layout, number, window=self.window, verify=True, strict=True)
        if layout.metadata.version == 2 or not layout.files[number].size:
            return file
        if file.codec is not Codec.GZIP:
            self.has_unchecked_payloads = True
        elif self.is_salvage:
            # The one checksum comes last, and if it fails, every record before it is in doubt.
            stream = RecordFile(layout, number, window=BLOCK_BYTES, verify=True).stream
            while len(stream.read(BLOCK_BYTES)):
                pass
            if stream.damage and not stream.is_cut:
                raise stream.damage
        return file

    def check_positions(self, block: Block, shard_id: int, count: int) -> None:
        """A record out of place is sound all the same, so the walk goes on in its file."""
        try:
            super().check_positions(block, shard_id, count)
        except SnapshotError as error:
            self._note(error)

    def sound_part(self, block: Block) -> tuple[Block, SnapshotError | None]:
        return self.decoder.sound_part(block) if self.decoder else (block, None)

    def end_file(self, number: int, count: int, damage: SnapshotError | None) -> None:
        listed = self.layout.files[number]
        if damage:
            if self.is_salvage:
                damage.reason += f"; all after the file's first {count} records is lost"
            self._note(damage)
        elif listed.num_records is not None and count > listed.num_records:
            reason = f"the chunk holds {count} records, but its name claims {listed.num_records}"
            self.problems.append(Problem("warning", reason, self.layout.path_of(number)))
        self.finished_bytes += listed.size

    def check_counts(self, counts: Sequence[int]) -> None:
        layout = self.layout
        try:
            super().check_counts(counts)
        except SnapshotError as error:
            self._note(error)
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
        elif self.has_positions:
            yield "no count is stored, so the loss of the very last records would not show"
        elif layout.num_records is None:
            yield "no count is stored, so a lost file, or a cut between records, may not show"
