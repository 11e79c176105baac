"""The native format, as docs/format.md specifies it. This module is its one door."""

from snapshot._formats.native.edit import operations
from snapshot._formats.native.edit.draft import Draft
from snapshot._formats.native.edit.saved_parts import SavedParts, digest_column
from snapshot._formats.native.folder.history import History, read_current
from snapshot._formats.native.folder.removal import own_files, remove_snapshot
from snapshot._formats.native.folder.run_files import has_runs, holds_only_leftovers, new_run_id
from snapshot._formats.native.folder.tags import add_tag, remove_tag
from snapshot._formats.native.read.opening import open_source
from snapshot._formats.native.read.unfinished import UnfinishedRun, find_unfinished_run
from snapshot._formats.native.repair.garbage import collect_garbage
from snapshot._formats.native.repair.salvage import Salvage
from snapshot._formats.native.repair.validate import validate
from snapshot._formats.native.spec.entries import top_names
from snapshot._formats.native.spec.manifest import is_manifest, read_manifest
from snapshot._formats.native.spec.schemas import encode_schema
from snapshot._formats.native.write.driven_run import (
    BUILD_RUN,
    DrivenRun,
    discard_abandoned_run,
    is_committed_run,
    new_build_run,
)
from snapshot._formats.native.write.job_sink import JobSink
from snapshot._formats.native.write.part import Part, PartSink, check_parts, check_run_name, work_of
from snapshot._formats.native.write.part_commit import (
    attempting_part,
    check_and_commit_parts,
    join_part,
)
from snapshot._formats.native.write.part_writer import compresses

__all__ = [
    "BUILD_RUN",
    "Draft",
    "DrivenRun",
    "History",
    "JobSink",
    "Part",
    "PartSink",
    "Salvage",
    "SavedParts",
    "UnfinishedRun",
    "add_tag",
    "attempting_part",
    "check_and_commit_parts",
    "check_parts",
    "check_run_name",
    "collect_garbage",
    "compresses",
    "digest_column",
    "discard_abandoned_run",
    "encode_schema",
    "find_unfinished_run",
    "has_runs",
    "holds_only_leftovers",
    "is_committed_run",
    "is_manifest",
    "join_part",
    "new_build_run",
    "new_run_id",
    "open_source",
    "operations",
    "own_files",
    "read_current",
    "read_manifest",
    "remove_snapshot",
    "remove_tag",
    "top_names",
    "validate",
    "work_of",
]
