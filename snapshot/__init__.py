"""Fast, checksummed storage for preprocessed tensor data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snapshot import errors
from snapshot._old_pickles import register_old_modules
from snapshot.errors import SnapshotError

if TYPE_CHECKING:
    from snapshot._api.edit.editor import Edit
    from snapshot._api.edit.revisions import Revision, history, tag, untag
    from snapshot._api.read.batching import Batches
    from snapshot._api.read.snapshot import Snapshot, concat, mix, open
    from snapshot._api.read.tensor import LazyTensor
    from snapshot._api.write.writer import Writer
    from snapshot._convert.job import convert
    from snapshot._formats.base import Metadata
    from snapshot._formats.report import Problem, Report
    from snapshot._jobs.build import DispatcherConfig, WorkerConfig, build
    from snapshot._jobs.cache import cache
    from snapshot._jobs.edit import edit
    from snapshot._jobs.gc import Cleanup, gc
    from snapshot._jobs.parts import Part, commit, write_part
    from snapshot._jobs.recover import Recovery, recover
    from snapshot._jobs.validate import validate
    from snapshot._jobs.write import write
    from snapshot._model.python.composites import Ragged, Sparse
    from snapshot._model.types import Field
    from snapshot._model.types.schema import Schema

__version__ = "0.1.0"

__all__ = [
    "Batches",
    "Cleanup",
    "DispatcherConfig",
    "Edit",
    "Field",
    "LazyTensor",
    "Metadata",
    "Part",
    "Problem",
    "Ragged",
    "Recovery",
    "Report",
    "Revision",
    "Schema",
    "Snapshot",
    "SnapshotError",
    "Sparse",
    "WorkerConfig",
    "Writer",
    "build",
    "cache",
    "commit",
    "concat",
    "convert",
    "edit",
    "errors",
    "gc",
    "history",
    "mix",
    "open",
    "recover",
    "tag",
    "untag",
    "validate",
    "write",
    "write_part",
]

register_old_modules()

# Imported on first use, so that a program starts quickly, and the command can take charge of
# Ctrl-C before anything slow is loaded.
_LAZY = {
    "Batches": "snapshot._api.read.batching",
    "Cleanup": "snapshot._jobs.gc",
    "DispatcherConfig": "snapshot._jobs.build",
    "Edit": "snapshot._api.edit.editor",
    "Field": "snapshot._model.types",
    "LazyTensor": "snapshot._api.read.tensor",
    "Metadata": "snapshot._formats.base",
    "Part": "snapshot._jobs.parts",
    "Problem": "snapshot._formats.report",
    "Ragged": "snapshot._model.python.composites",
    "Recovery": "snapshot._jobs.recover",
    "Report": "snapshot._formats.report",
    "Revision": "snapshot._api.edit.revisions",
    "Schema": "snapshot._model.types.schema",
    "Snapshot": "snapshot._api.read.snapshot",
    "Sparse": "snapshot._model.python.composites",
    "WorkerConfig": "snapshot._jobs.build",
    "Writer": "snapshot._api.write.writer",
    "build": "snapshot._jobs.build",
    "cache": "snapshot._jobs.cache",
    "commit": "snapshot._jobs.parts",
    "concat": "snapshot._api.read.snapshot",
    "convert": "snapshot._convert.job",
    "edit": "snapshot._jobs.edit",
    "gc": "snapshot._jobs.gc",
    "mix": "snapshot._api.read.snapshot",
    "history": "snapshot._api.edit.revisions",
    "open": "snapshot._api.read.snapshot",
    "recover": "snapshot._jobs.recover",
    "tag": "snapshot._api.edit.revisions",
    "untag": "snapshot._api.edit.revisions",
    "validate": "snapshot._jobs.validate",
    "write": "snapshot._jobs.write",
    "write_part": "snapshot._jobs.parts",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'snapshot' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_LAZY[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
