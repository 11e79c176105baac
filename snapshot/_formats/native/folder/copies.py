"""The copy of the metadata that each commit leaves in its run's folder.

Most large ones are stored as differences, so that a folder grows linearly with its commits.
"""

import re
from contextlib import suppress

from snapshot._formats.base import MAX_METADATA_BYTES
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.spec.differences import (
    Difference,
    decode_difference,
    encode_difference,
)
from snapshot._formats.native.spec.manifest import (
    SAFE_NAME,
    Lineage,
    Manifest,
    decode_manifest,
    stated_checksum,
)
from snapshot._storage import Folder
from snapshot.errors import CorruptError, NotFoundError, SnapshotError

BLOCK_BYTES = 4096  # a smaller file takes as much room
_WHOLE_GENERATION_BITS = 3


class EmptiedError(CorruptError):
    """The first release's `gc` may also empty a copy that others build on."""


def copy_name(run_id: str, generation: int) -> str:
    return f"{run_id}/{run_files.commit_name(generation)}"


def name_of_copy(manifest: Manifest) -> str:
    return copy_name(manifest.run_id, manifest.revision)


def name_of_parent(lineage: Lineage) -> str:
    return copy_name(lineage.parent_run_id, lineage.generation - 1)


def shortened(folder: Folder, metadata: bytes, lineage: Lineage, earlier: bytes) -> bytes:
    """What to store as a commit's copy, where that may be a difference from `earlier`."""
    if len(metadata) <= BLOCK_BYTES or _is_due_whole(lineage.generation):
        return metadata
    with suppress(SnapshotError):
        if _checksum_in(folder, name_of_parent(lineage)) == stated_checksum(earlier):
            return min(metadata, encode_difference(earlier, metadata, lineage), key=len)
    return metadata


def _is_due_whole(generation: int) -> bool:
    """Four times in each doubling, so that the whole copies add up to a few times the last."""
    return generation % (1 << max(generation.bit_length() - _WHOLE_GENERATION_BITS, 0)) == 0


def _checksum_in(folder: Folder, name: str) -> int:
    data = folder.read(name, MAX_METADATA_BYTES)
    difference = decode_difference(data, folder.path_of(name))
    return stated_checksum(data) if difference is None else difference.checksum


def difference_in(folder: Folder, name: str) -> Difference | None:
    """None if the copy is whole, damaged or gone."""
    with suppress(CorruptError, NotFoundError):
        return decode_difference(folder.read(name, MAX_METADATA_BYTES), folder.path_of(name))
    return None


def replace_copy(folder: Folder, name: str, data: bytes) -> None:
    run_id, _, own_name = name.partition("/")
    with run_files.lock_run(folder, run_id):
        folder.child(run_id).publish(own_name, data)


class CopyReader:
    """Reads copies of either kind. In the order of their commits, each takes one read."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._last: dict[str, bytes] = {}

    def manifest(self, name: str) -> Manifest:
        path = self._folder.path_of(name)
        manifest = decode_manifest(self.metadata(name), path)
        if name_of_copy(manifest) != name or not manifest.finalized:
            raise CorruptError("this is the metadata of another commit", file=path, offset=0)
        return manifest

    def metadata(self, name: str) -> bytes:
        differences, source = [], name
        while (data := self._last.get(source)) is None:
            data = self._folder.read(source, MAX_METADATA_BYTES)
            if not data:
                raise EmptiedError("`gc` has emptied this copy", file=self._folder.path_of(source))
            if (difference := decode_difference(data, self._folder.path_of(source))) is None:
                break
            _check_lineage(difference, source)
            differences.append(difference)
            source = name_of_parent(difference.lineage)
        for difference in reversed(differences):
            data = difference.apply(data)
        self._last = {name: data}
        return data


def _check_lineage(difference: Difference, name: str) -> None:
    """A chain of differences must end, and stay within the folder."""
    _, parent, generation = difference.lineage
    is_own = name.endswith(f"/{run_files.commit_name(generation)}")
    if not (is_own and re.fullmatch(SAFE_NAME, parent)):
        raise CorruptError("this is the metadata of another commit", file=difference.path, offset=0)
