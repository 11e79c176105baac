"""The checkpoints of a long edit: a small file in its run for each part that is sealed."""

from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from snapshot._formats.base import MAX_METADATA_BYTES
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.native.write.part import Part, check_parts
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._storage import Folder
from snapshot.errors import CorruptError


def digest(*values: object) -> str:
    """Of values that spell themselves the same in every process."""
    return xxh3_64_hexdigest(ascii(values).encode())


def digest_column(column: Column) -> str:
    arrays = columns.arrays(column)
    return digest(*((a.dtype.str, a.shape, xxh3_64_hexdigest(a.tobytes())) for a in arrays))


def find_run(folder: Folder, base: Manifest, job: str) -> str | None:
    """The run in which that job has left receipts."""
    for run_id, entries in run_files.list_runs(folder, skip=run_files.runs_in(base)).items():
        has_receipts = any(run_files.is_receipt_file(e) and e.name.startswith(job) for e in entries)
        if has_receipts and not any(map(run_files.is_commit_file, entries)):
            return run_id
    return None


def remove_all(run: Folder) -> None:
    for entry in filter(run_files.is_receipt_file, run.entries()):
        run.remove(entry.name)


class SavedParts:
    """Those of one operation. Each part is known by its first record."""

    def __init__(self, run: Folder, prefix: str) -> None:
        self._run = run
        self._prefix = prefix

    def add(self, start: int, part: Part) -> None:
        self._run.publish(f"{self._prefix}-{start:08d}.part", part.to_text().encode())

    def read(self, threads: int) -> dict[int, Part]:
        """The parts of which every byte verifies, without overlaps. Others are written again."""
        folder, _ = self._run.split()
        names = {
            int(entry.name.removesuffix(".part").rpartition("-")[2]): entry.name
            for entry in filter(run_files.is_receipt_file, self._run.entries())
            if entry.name.startswith(self._prefix)
        }
        parts, reached = {}, 0
        for start in sorted(names):
            if start >= reached:
                with suppress(CorruptError):
                    part = Part.from_text(self._run.read(names[start], MAX_METADATA_BYTES))
                    check_parts(folder, [part], verify=True, threads=threads)
                    parts[start], reached = part, start + part.num_records
        return parts
