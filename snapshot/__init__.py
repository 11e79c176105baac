"""Fast, checksummed storage for preprocessed tensor data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snapshot import errors
from snapshot._api.read.snapshot import Snapshot, concat, open
from snapshot._api.read.tensor import LazyTensor
from snapshot._api.write.job_writer import write
from snapshot._api.write.writer import Writer
from snapshot._formats.base import Metadata
from snapshot._formats.report import Problem, Report
from snapshot._jobs.validate import validate
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.types import Field
from snapshot._model.types.schema import Schema
from snapshot._old_pickles import register_old_modules
from snapshot.errors import SnapshotError

if TYPE_CHECKING:
    from snapshot._convert import convert
    from snapshot._jobs.build import DispatcherConfig, WorkerConfig, build
    from snapshot._jobs.cache import cache
    from snapshot._jobs.gc import Cleanup, gc
    from snapshot._jobs.parts import Part, commit, write_part
    from snapshot._jobs.recover import Recovery, recover

__version__ = "0.1.0"

__all__ = [
    "Cleanup",
    "DispatcherConfig",
    "Field",
    "LazyTensor",
    "Metadata",
    "Part",
    "Problem",
    "Ragged",
    "Recovery",
    "Report",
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
    "errors",
    "gc",
    "open",
    "recover",
    "validate",
    "write",
    "write_part",
]

register_old_modules()

# Imported on first use, so that a program that only reads and writes starts quickly.
_LAZY = {
    "Cleanup": "snapshot._jobs.gc",
    "DispatcherConfig": "snapshot._jobs.build",
    "Part": "snapshot._jobs.parts",
    "Recovery": "snapshot._jobs.recover",
    "WorkerConfig": "snapshot._jobs.build",
    "build": "snapshot._jobs.build",
    "cache": "snapshot._jobs.cache",
    "commit": "snapshot._jobs.parts",
    "convert": "snapshot._convert",
    "gc": "snapshot._jobs.gc",
    "recover": "snapshot._jobs.recover",
    "write_part": "snapshot._jobs.parts",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'snapshot' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
