"""WebDataset's tar shards. Neighbouring members named `KEY.EXTENSION` make one record."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._convert.discovery.search import is_litter
from snapshot._convert.files import BATCH_BYTES, InputFile, Meter, warn
from snapshot._convert.flows import Batch, Flow
from snapshot._convert.formats import tar
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.formats.npy import StoredArray
from snapshot._convert.runs import runs_within
from snapshot._convert.tables import pick_columns
from snapshot._model.columns import Column, Lists, group, offsets_of
from snapshot._model.columns.layout import with_nulls
from snapshot._model.columns.memory import allocate
from snapshot._model.python.intake import Intake
from snapshot._model.types import Field, Node, Struct, Unknown, with_nullable
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote
from snapshot.errors import LimitError, SchemaError

_KEY = "__key__"
_SHARD_NOTE = re.compile(r"__[^/]*__($|/)")  # which WebDataset passes over too
_MAX_FIELDS = 1000
_MAX_BATCH_ROWS = 4096
_BYTES, _TEXT = Field("bytes"), Field("text")
_FIELDS = {"cls": Field("int64"), "txt": _TEXT, "json": _TEXT}


class WebDataset(SourceFormat):
    name = "webdataset"
    title = "WebDataset"
    suffixes = r"tgz|tar(\.(gz|zst|bz2|xz))?"
    fills_gaps = True

    def recognises(self, file: InputFile) -> bool:
        return tar.is_tar(file)

    def read(self, source: Source, request: Request) -> Contents:
        meter = Meter(request.progress, source.files, passes=2)  # types, values
        root = _record_type(source.files, request.names, meter)
        batches = (_batch(root, run) for file in source.files for run in _runs(file, meter))
        return Contents(Flow(batches, root, root))


@dataclass(frozen=True)
class _Sample:
    file: InputFile
    key: str
    members: dict[str, Any]  # buffers, by extension

    def size_bytes(self) -> int:
        return len(self.key) + sum(map(len, self.members.values()))

    def error(self, extension: str, reason: object) -> SchemaError:
        cure = "to leave such members out, name the others with columns= (--columns)"
        name = quote(f"{self.key}.{extension}")
        return SchemaError(f"member {name}: {reason}; {cure}", file=self.file.path)


def _samples(
    file: InputFile, meter: Meter, left_out: Callable[[str], object] = lambda name: None
) -> Iterator[_Sample]:
    with file.reading("a tar archive"), file.open(mapped=True) as raw:
        sample, done = None, 0
        for name, data in tar.members(file, raw):
            folder, slash, base = name.rpartition("/")
            stem, _, extension = base.partition(".")
            if not stem or is_litter(base) or _SHARD_NOTE.match(name):
                continue
            key, extension = folder + slash + stem, extension.lower()
            if data is None or extension in ("", _KEY):
                left_out(name)
                continue
            if sample is None or key != sample.key:
                if sample is not None:
                    yield sample
                if (position := raw.tell()) - done > BATCH_BYTES:
                    meter.advance(position - done)
                    done = position
                sample = _Sample(file, key, {})
            if extension in sample.members:
                raise ValueError(f"it has two members named {quote(name)}")
            sample.members[extension] = data
        if sample is not None:
            yield sample
    meter.advance(file.size - done)


def _surveyed(file: InputFile, meter: Meter) -> Iterator[_Sample]:
    """The samples, and afterwards a warning for each way in which the shard is odd."""
    left_out: list[str] = []
    keys: Counter[str] = Counter()
    for sample in _samples(file, meter, left_out.append):
        keys[sample.key] += 1
        yield sample
    if left_out:
        others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        reason = "only plain files with an extension are read"
        warn(file.path, f"leaving out {quote(left_out[0])}{others}, since {reason}")
    if key := next((key for key, count in keys.items() if count > 1), None):
        reason = f"the members of {quote(key)} are not neighbours, so they make several records"
        warn(file.path, f"{reason}; to join them, pack the shard with tar --sort=name")


def _record_type(files: list[InputFile], columns: list[str] | None, meter: Meter) -> Struct:
    nodes: dict[str, Node] = defaultdict(Unknown, {_KEY: _TEXT})
    counts: Counter[str] = Counter()
    for file in files:
        for sample in _surveyed(file, meter):
            counts.update([_KEY, *sample.members])
            for extension, data in sample.members.items():
                try:
                    field = (
                        _field(extension, data)
                        if columns is None or extension in columns
                        else _BYTES
                    )
                    nodes[extension] = join(nodes[extension], field)
                except (Mismatch, ValueError, TypeError, NotImplementedError) as error:
                    raise sample.error(extension, getattr(error, "reason", error)) from None
            if len(nodes) > _MAX_FIELDS:
                reason = f"the members have more than {_MAX_FIELDS} extensions, which is the limit"
                raise LimitError(f"{reason}; one starts at a name's first dot", file=file.path)
    names = pick_columns([(files[0].path, list(nodes))], columns)
    children = (with_nullable(nodes[name], counts[name] < counts[_KEY]) for name in names)
    return Struct(tuple(names), tuple(children))


def _field(extension: str, data: Any) -> Field:
    """The last part of an extension such as `left.npy` decides."""
    kind = extension.rpartition(".")[2]
    if kind != "npy":
        return _FIELDS.get(kind, _BYTES)
    array = StoredArray(io.BytesIO(data), data.size)
    return Field(array.dtype.newbyteorder("="), array.shape)


def _runs(file: InputFile, meter: Meter) -> Iterator[list[_Sample]]:
    return runs_within(_samples(file, meter), _Sample.size_bytes, BATCH_BYTES, _MAX_BATCH_ROWS)


def _batch(root: Struct, run: list[_Sample]) -> Batch:
    columns = []
    for name, node in zip(root.names or (), root.children, strict=True):
        has_member = [name == _KEY or name in sample.members for sample in run]
        holders = [sample for sample, has in zip(run, has_member, strict=True) if has]
        column = _column(name, with_nullable(node, False), holders)
        columns.append(with_nulls(np.array(has_member), column) if node.nullable else column)
    return root, group(columns, len(run))


def _column(name: str, node: Node, samples: list[_Sample]) -> Column:
    if node == _BYTES and not name.endswith("npy"):
        return _end_to_end([np.frombuffer(sample.members[name], np.uint8) for sample in samples])
    values = [sample.key if name == _KEY else _decoded(sample, name) for sample in samples]
    return Intake(node, node).read_columns(values)[1]


def _end_to_end(values: list[Array]) -> Lists:
    offsets = offsets_of(list(map(len, values)))
    items = allocate(offsets[-1])
    return Lists(offsets, np.concatenate(values, out=items) if values else items)


def _decoded(sample: _Sample, extension: str) -> Any:
    data = sample.members[extension].to_pybytes()
    match extension.rpartition(".")[2]:
        case "cls":
            if not re.fullmatch(rb"\s*[-+]?\d{1,18}\s*", data):
                raise sample.error(extension, f"{quote(data)} is not an integer of up to 18 digits")
            return int(data)
        case "npy":
            return np.load(io.BytesIO(data), allow_pickle=False)
        case "txt" | "json":
            try:
                return data.decode()
            except UnicodeDecodeError:
                raise sample.error(extension, "it is not UTF-8") from None
    return data
