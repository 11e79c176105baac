"""What every target that is not a snapshot has in common."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from snapshot._convert.flows import Flow
from snapshot._convert.tables import Table

# Fills one of pyarrow's output streams, and returns how many records went into it.
FileWriter: TypeAlias = Callable[[Any], int]

# A shard ends between two pieces, so this many to a shard leave little of it empty.
_PIECES_PER_SHARD = 8


@dataclass(frozen=True)
class Settings:
    """What the caller chose, with the defaults filled in."""

    name: str  # the target's, in lower case
    compression: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    max_shard_bytes: int | None = None
    escape_formulas: bool = True

    def piece_bytes(self, usual: int) -> int:
        """How much to write at a time, if `usual` would do for a single file."""
        if self.max_shard_bytes is None:
            return usual
        return min(usual, self.max_shard_bytes // _PIECES_PER_SHARD)


@dataclass(frozen=True)
class TargetFormat:
    # A writer for each file, to be called in turn. What the format cannot hold is refused before
    # the first is yielded, wherever the type tells.
    encode: Callable[[Table | Flow, Settings], Iterator[FileWriter]]
    # The default first.
    compressions: tuple[str, ...]
    # The compression that each last extension stands for, where it is the whole file's.
    suffixes: Mapping[str, str] = field(default_factory=dict)
    # Besides `mode` and `compression`.
    options: tuple[str, ...] = ()
    has_attrs: bool = False
    # A shard's path in the target, with `{}` in place of its numbers.
    shard_path: str = ""
    # For a format that is a folder even if the caller asks for no shards.
    default_shard_bytes: int | None = None


class Piece(Protocol):
    @property
    def nbytes(self) -> int: ...


P = TypeVar("P", bound=Piece)


def cut_into_files(
    pieces: Iterator[P], write: Callable[[Iterator[P], Any], int], max_bytes: int | None
) -> Iterator[FileWriter]:
    """At least one file. Each takes pieces until the next might bring it past `max_bytes`."""
    waiting = next(pieces, None)

    def fitting(sink: Any) -> Iterator[P]:
        nonlocal waiting
        while waiting is not None:
            yield waiting
            waiting = None  # so that two are never held at once
            waiting = next(pieces, None)
            if waiting is not None and max_bytes and sink.tell() + waiting.nbytes > max_bytes:
                return

    def write_file(sink: Any) -> int:
        return write(fitting(sink), sink)

    yield write_file
    while waiting is not None:
        yield write_file
