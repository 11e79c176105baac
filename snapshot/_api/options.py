"""Callers' options: their types, and the checks that run before anything is created."""

import operator
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from snapshot._model.types.attrs import copy_json
from snapshot._progress import Progress, ignore_progress
from snapshot._text import quote

Mode: TypeAlias = Literal["create", "append", "overwrite"]
Format: TypeAlias = Literal["snapshot", "tensorflow"]


class ContentOptions(TypedDict, total=False):
    """The options of `Writer` that say how the records are stored."""

    schema: Any
    compression: str
    attrs: Mapping[str, Any] | None
    version: int | None
    max_batch_bytes: int | None
    max_shard_bytes: int


class JobOptions(ContentOptions, total=False):
    """Those, and the options that name a job and say what it does to an existing snapshot."""

    mode: Mode
    resume: bool | str
    graph_hash: str


class TargetOptions(JobOptions, total=False):
    format: Format


class WriterOptions(TargetOptions, total=False):
    threads: int | None
    filesystem: Any


class TensorFlowOptions(TypedDict, total=False):
    """The options of `open` that only TensorFlow's folders need."""

    cycle_length: int | None
    drop_position: bool | None


class OpenOptions(TensorFlowOptions, total=False):
    revision: int | str | None
    verify: bool
    schema: Any
    allow_unfinalized: bool
    filesystem: Any
    cache_dir: str | os.PathLike[str] | None
    cache_bytes: int | None


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} is a str, not {quote(value)}")
    if value.encode(errors="replace").decode() != value:
        raise ValueError(f"{name} is not valid Unicode: {quote(value)}")
    return value


def progress_callback(progress: Progress | None) -> Progress:
    if progress and not callable(progress):
        raise TypeError(f"progress is a function of the work done and the total, not {progress!r}")
    return progress or ignore_progress


def whole_number(name: str, value: Any, *, least: int = 0, most: int = (1 << 63) - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is an integer, not {quote(value)}")
    if not least <= value <= most:
        limit = f"at least {least}" if value < least else f"at most {most}"
        raise ValueError(f"{name} must be {limit}, not {quote(value)}")
    return operator.index(value)


def as_revision(value: Any) -> int | str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"a revision is a number or a tag, not {quote(value)}")
    return operator.index(value)


def plain_attrs(attrs: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A copy of the attributes, as they will be read back."""
    if attrs is not None and not isinstance(attrs, Mapping):
        raise TypeError(f"attrs is a dict, not {quote(attrs)}")
    try:
        plain: dict[str, Any] | None = copy_json(attrs)
    except RecursionError:
        raise ValueError("attrs contain themselves, or are nested too deeply for JSON") from None
    return plain
