"""Fast, checksummed storage for preprocessed tensor data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snapshot import errors
from snapshot._api.snapshot import Snapshot, open
from snapshot._api.writer import Writer, write
from snapshot._formats.report import Problem, Report
from snapshot._jobs.validate import validate
from snapshot._model.composites import Ragged, Sparse
from snapshot._model.schema import Schema
from snapshot._model.types import Field
from snapshot.errors import SnapshotError

if TYPE_CHECKING:
    from snapshot._jobs.convert import convert

__version__ = "0.1.0"

__all__ = [
    "Field",
    "Problem",
    "Ragged",
    "Report",
    "Schema",
    "Snapshot",
    "SnapshotError",
    "Sparse",
    "Writer",
    "convert",
    "errors",
    "open",
    "validate",
    "write",
]

# Imported on first use, so that a program that only reads and writes starts quickly.
_LAZY = {
    "convert": "snapshot._jobs.convert",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'snapshot' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
