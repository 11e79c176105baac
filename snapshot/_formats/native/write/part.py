"""Parts that are written apart: the sink that seals one, its receipt, and the checks of both."""

import base64
import re
import secrets
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from snapshot._formats.attrs import JobAttrs
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.rewrites import ReadWatch
from snapshot._formats.native.read.shard import Types, read_index
from snapshot._formats.native.read.walk import Walk
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.manifest import (
    SAFE_NAME,
    Manifest,
    decode_manifest,
    encode_manifest,
)
from snapshot._formats.native.write.part_writer import PartWriter
from snapshot._formats.sink import Sink, SinkOptions
from snapshot._model.columns import Column
from snapshot._model.types import Node
from snapshot._proto import native_pb2
from snapshot._storage import Entry, Folder
from snapshot._text import quote
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError, NotFoundError, SnapshotError

_TEXT_PREFIX = b"snapshot-part:"


@dataclass(frozen=True, repr=False)
class Part:
    """The receipt for a sealed part. It is small, pickles, and converts to and from text."""

    index: int
    _work: Manifest = field(hash=False)
    # The versions of the snapshot itself that were read while the part was written.
    _versions_read: frozenset[str] = frozenset()

    @property
    def run(self) -> str:
        return self._work.run_id

    @property
    def num_records(self) -> int:
        return self._work.num_records

    def to_text(self) -> str:
        """One line of ASCII, under a checksum."""
        extras = {"attrs": self._work.attrs, "read": sorted(self._versions_read)}
        stamp = {"part": self.index} | {key: value for key, value in extras.items() if value}
        stamped = replace(self._work, attrs=stamp)
        return (_TEXT_PREFIX + base64.b64encode(encode_manifest(stamped))).decode()

    @classmethod
    def from_text(cls, text: str | bytes) -> "Part":
        """The receipt that `to_text` made this text from."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"a receipt is a str or bytes, not {quote(text)}")
        data = (text.encode(errors="replace") if isinstance(text, str) else text).strip()
        try:
            encoded = base64.b64decode(data.removeprefix(_TEXT_PREFIX), validate=True)
            work = decode_manifest(encoded, "the receipt")
            index = work.attrs["part"]
        except (CorruptError, ValueError, KeyError):
            raise CorruptError(f"{quote(data)} is not a whole receipt of a part") from None
        attrs, versions_read = work.attrs.get("attrs", {}), work.attrs.get("read", ())
        return cls(index, replace(work, attrs=attrs), frozenset(versions_read))

    def __reduce__(self) -> tuple[Any, ...]:
        return Part.from_text, (self.to_text(),)

    def __repr__(self) -> str:
        return f"<Part {self.index} of run {self.run!r}: {self.num_records:,} records>"


def check_run_name(run: str) -> None:
    if not isinstance(run, str):
        raise TypeError(f"run is a str, not {quote(run)}")
    if not re.fullmatch(SAFE_NAME, run):
        rule = "up to 200 ASCII letters, digits, '_', '-' and '.', not starting with '-' or '.'"
        raise ValueError(f"a run's name has {rule}, unlike {quote(run)}")
    if run_files.is_top_file(Entry(run.lower(), False, 0, 0)):
        raise ValueError(f"{quote(run)} is the name of one of the snapshot's own files")


class PartSink(Sink):
    """One attempt at a part, in a run's folder that exists. If it fails, it leaves nothing."""

    part: Part  # once finalized
    inherits_attrs = True

    def __init__(self, folder: Folder, run: str, index: int, options: SinkOptions) -> None:
        self._run = folder.child(run)
        self._identity = native_pb2.ShardHeader(
            run_id=run,
            part=index,
            attempt=secrets.token_hex(8),
            creation_timestamp=run_files.now_microseconds(),
        )
        self._writer = PartWriter(folder, self._identity, options)
        self._held = ExitStack()
        self._held.enter_context(self._run.lock(run_files.RUN_LOCK_NAME, shared=True, wait=True))
        self._attrs = JobAttrs(None, {})
        self._watch = ReadWatch(folder)
        self._held.callback(self._watch.stop)
        self._unfinished = self._held.enter_context(ExitStack())
        self._unfinished.callback(self._remove_shards)

    def inherit_attrs(self, attrs: dict[str, Any]) -> None:
        self._attrs.inherit(attrs)

    def write(self, node: Node, column: Column) -> None:
        self._writer.write(node, column)

    def drain(self) -> None:
        self._writer.drain()

    def checkpoint(self, node: Node) -> None:
        raise NotImplementedError("a part is written again, not resumed")

    def finalize(self, node: Node) -> None:
        identity = self._identity
        work = Manifest(identity.run_id, identity.creation_timestamp, node, self._writer.seal())
        work = replace(work, attrs=self._attrs.values, features=self._writer.features)
        self.part = Part(identity.part, work, self._watch.versions)
        self._unfinished.pop_all()

    def abandon(self) -> None:
        with suppress(SnapshotError):
            self._held.close()

    def _remove_shards(self) -> None:
        self._writer.abandon()
        for entry in filter(run_files.is_shard_file, self._run.entries()):
            if run_files.parse_shard_name(entry.name)[1] == self._identity.attempt:
                self._run.remove(entry.name)


def check_parts(folder: Folder, parts: list[Part], *, verify: bool, threads: int) -> None:
    """Raise unless each shard has the receipt's size and index and, with `verify`, every byte."""
    shards = [(part, entry) for part in parts for entry in part._work.shards]
    threads_each = max(1, threads // max(1, len(shards)))

    def check(shard: tuple[Part, ShardEntry]) -> None:
        part, entry = shard
        try:
            file = folder.open(entry.name)
            if not verify:
                read_index(file, entry)
                return
            for step in Walk(file, entry, types=Types(part._work.root), threads=threads_each):
                if isinstance(step, SnapshotError):
                    raise step
        except NotFoundError:
            raise missing_shard(folder, part, entry) from None
        except CorruptError as error:
            reason = f"part {part.index} is damaged, so write it again: {error.reason}"
            raise CorruptError(reason, file=error.file, offset=error.offset) from error

    map_threaded(check, shards, threads if verify else max(threads, folder.concurrent_reads))


def missing_shard(folder: Folder, part: Part, entry: ShardEntry) -> CorruptError:
    reason = (
        f"part {part.index} is missing this shard: it was removed, or written to another path "
        "or to a disk that this machine does not share"
    )
    return CorruptError(reason, file=folder.path_of(entry.name), offset=0)


def work_of(part: Part) -> Manifest:
    """What a receipt lists, for the rest of the format."""
    return part._work
