"""Opening a native snapshot."""

from dataclasses import replace

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.history import find_revision
from snapshot._formats.native.folder.rewrites import version_of
from snapshot._formats.native.read.edited import EditedSource
from snapshot._formats.native.read.source import NativeSource
from snapshot._formats.native.read.unfinished import read_so_far
from snapshot._formats.native.spec.manifest import Manifest, decode_manifest
from snapshot._formats.source import Source
from snapshot._storage import Folder


def open_source(
    folder: Folder,
    metadata: bytes | None,
    *,
    verify: bool,
    allow_unfinalized: bool,
    threads: int,
    revision: int | str | None = None,
) -> Source:
    """`metadata` is the file of that name, if the caller found one."""
    if allow_unfinalized and revision is None:
        return source_for(folder, read_so_far(folder, threads), verify, threads)
    if metadata is None:
        manifest = run_files.read_committed(folder)
    else:
        manifest = decode_manifest(metadata, folder.path_of(METADATA_NAME))
    if manifest is None or not manifest.finalized:
        raise run_files.unfinalized(folder)
    if (chosen := find_revision(folder, manifest, revision)) is not manifest:
        manifest = replace(chosen, chosen_over=version_of(manifest))
    return source_for(folder, manifest, verify, threads)


def source_for(folder: Folder, manifest: Manifest, verify: bool, threads: int) -> Source:
    kind = NativeSource if manifest.edits is None else EditedSource
    return kind(folder, manifest, verify, threads)
