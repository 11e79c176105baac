"""Validating and salvaging: one walk over every file, which goes on after damage."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.report import Problem, Report
from snapshot._formats.tensorflow import naming, positions
from snapshot._formats.tensorflow.blocks import BLOCK_BYTES
from snapshot._formats.tensorflow.decoder import Decoder, undecodable
from snapshot._formats.tensorflow.layouts import Kind, Layout, find_layout
from snapshot._formats.tensorflow.records import RecordFile
from snapshot._formats.tensorflow.shards import check_file_count, check_shard_counts
from snapshot._formats.tensorflow.streams import Codec
from snapshot._model.columns import Column
from snapshot._model.mismatch import describe_path
from snapshot._model.selection import project, select
from snapshot._model.types import Node, leaves
from snapshot._progress import Progress, ignore_progress
from snapshot._storage import Folder
from snapshot.errors import NotFoundError, SnapshotError, UnsupportedError


def validate(folder: Folder, *, threads: int, progress: Progress) -> Report:
    try:
        layout = find_layout(folder)
    except SnapshotError as error:
        kind = None if isinstance(error, NotFoundError) else "tensorflow"
        return Report(folder.path, kind, 0, (Problem.from_error(error),))
    walk = _Walk(layout, is_salvage=False)
    problems = tuple(found for found in walk.run(progress) if isinstance(found, Problem))
    return Report(folder.path, "tensorflow", walk.num_records, problems, tuple(walk.unproven()))


def salvage(folder: Folder, *, threads: int) -> tuple[Node, Iterator[Column | Problem]]:
    """The whole records before each file's damage, shard after shard, and what was lost."""
    walk = _Walk(find_layout(folder), is_salvage=True)
    if walk.node is None:
        raise UnsupportedError("none of its fields can be read", file=folder.path)
    return walk.node, walk.run(ignore_progress)


class _Walk:
    def __init__(self, layout: Layout, *, is_salvage: bool) -> None:
        self.num_records = 0
        self._layout = layout
        self._is_salvage = is_salvage
        self._stride = positions.find_stride(layout)
        spec = layout.spec or naming.as_tuple(
            naming.flat_components(layout)[1 if self._stride else 0 :]
        )
        self._unread = undecodable(spec, None)
        kept = [path for path, _ in leaves(spec.root) if path not in self._unread]
        selection = select(kept) if self._unread else None
        self.node = project(spec.root, selection) if kept else None
        self._decoder = Decoder(layout, spec, spec.root, selection) if kept else None
        self._codecs: set[Codec] = set()
        self._is_damaged = False

    def run(self, progress: Progress) -> Iterator[Column | Problem]:
        layout = self._layout
        yield from layout.problems
        for path, what in self._unread.items():
            reason = f"{describe_path(path)} is {what}, so it cannot be read"
            problem = Problem.from_error(UnsupportedError(reason, file=layout.folder.path))
            yield problem if self._is_salvage else replace(problem, severity="warning")
        counts, done, total = [], 0, sum(file.size for file in layout.files)
        for shard in layout.shards:
            count = 0
            for number in shard.files:
                position = shard.id + count * self._stride if self._stride else 0
                count += yield from self._read_file(number, position)
                done += layout.files[number].size
                progress(done, total)
            counts.append(count)
        yield from self._check_counts(counts)

    def _read_file(self, number: int, position: int) -> Generator[Column | Problem, None, int]:
        layout, count = self._layout, 0
        try:
            if self._is_salvage and layout.metadata.version < 2:
                self._check_stream(number)
            file = RecordFile(layout, number, window=BLOCK_BYTES, verify=True, strict=True)
            if layout.files[number].size:
                self._codecs.add(file.codec)
            while block := file.read():
                if self._stride and not self._is_salvage and not self._is_damaged:
                    positions.check_positions(
                        layout, block, position + count * self._stride, self._stride
                    )
                column, error = self._decoder.decode_sound(block) if self._decoder else (None, None)
                num_sound = len(block) if error is None else 0 if column is None else len(column)
                count += num_sound
                self.num_records += num_sound
                if column is not None:
                    yield column
                if error:
                    raise error
            check_file_count(layout, number, count)
        except SnapshotError as error:
            self._is_damaged = True
            if self._is_salvage:
                error.reason += f"; all after the file's first {count} records is lost"
            yield Problem.from_error(error)
        if count > (claimed := layout.files[number].num_records or count):
            reason = f"the chunk holds {count} records, but its name claims {claimed}"
            yield Problem("warning", reason, layout.path_of(number))
        return count

    def _check_stream(self, number: int) -> None:
        """Where records have no checksums, damage to a gzip stream puts all of them in doubt."""
        file = RecordFile(self._layout, number, window=BLOCK_BYTES, verify=True)
        while file.codec is Codec.GZIP and len(file.stream.read(BLOCK_BYTES)):
            pass
        if file.stream.damage and not file.stream.is_cut:
            raise file.stream.damage

    def _check_counts(self, counts: list[int]) -> Iterator[Problem]:
        layout = self._layout
        try:
            check_shard_counts(layout, counts, None if self._is_damaged else self._stride)
        except SnapshotError as error:
            yield Problem.from_error(error)
        if layout.num_records is not None and self.num_records > layout.num_records:
            reason = (
                f"it claims {layout.num_records} records, but the shards hold {self.num_records}; "
                "TensorFlow repeats records when it resumes a save"
            )
            yield Problem("warning", reason, layout.folder.path_of(METADATA_NAME))

    def unproven(self) -> Iterator[str]:
        layout = self._layout
        yield "the metadata has no checksum" + (", nor has the spec" if layout.spec else "")
        if layout.metadata.version < 2 and self._codecs - {Codec.GZIP}:
            yield f"the payloads of record version {layout.metadata.version} have no checksum"
        if layout.spec is None:
            yield "there is no spec to check the shapes against"
        if layout.kind is Kind.DISTRIBUTED:
            yield "no total is stored, so the loss of a stream's last chunks would not show"
            if any(file.num_records is None for file in layout.files):
                yield "a chunk's name has no count, so a cut between its records would not show"
        elif self._stride:
            yield "no count is stored, so the loss of the very last records would not show"
        elif layout.num_records is None:
            yield "no count is stored, so a lost file, or a cut between records, may not show"
