"""The floors of reading everything, and of reading some records."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as checksum

from bench import tables
from bench.floor.decoding import read_items
from bench.floor.recording import Calls, Recorder
from bench.floor.stored import Page, Scheme, Span, Stored, Tensor
from bench.limits import CORES
from bench.timing import drain
from bench.workloads import Columns

# Less than this is not worth another thread, and more does not stay in the processor's cache.
_TASK_BYTES = 3 << 19
# Enough to share the cost of each call.
_MIN_TASK_RECORDS = 32


class Reading:
    """Like an open snapshot, it verifies a raw page once and a compressed one each time.

    It knows fields of a fixed shape, and those with one array of offsets.
    """

    def __init__(self, path: Path) -> None:
        self.stored = Stored(path)
        self.verifies_raw = True
        self._verified: set[Page] = set()
        self._starts = list(accumulate(map(len, self.stored.batches), initial=0))
        self._recorders = [Recorder() for _ in range(CORES)]
        self._offsets: dict[Tensor, Any] = {}

    def everything(self, expected: Columns) -> list[Calls]:
        for number, batch in enumerate(self.stored.batches):
            recorder, found = self._recorders[number % CORES], []
            for tensor in batch.tensors:
                recorder.do(checksum, tensor.stored)
                found.append(read_items(recorder, [Span.whole(tensor)]))
            rows = slice(*self._starts[number : number + 2])
            _check(found, {name: column[rows] for name, column in expected.items()})
        return [recorder.finish() for recorder in self._recorders]

    def records(self, indices: Sequence[int], expected: Columns | None = None) -> list[Calls]:
        spans = [list(self.spans(index)) for index in indices]
        work = sum(map(_expanded_bytes, spans[0]))
        step = max(_TASK_BYTES // max(work, 1), _MIN_TASK_RECORDS)
        starts = range(0, len(indices), step)
        for task, start in enumerate(starts):
            recorder = self._recorders[task % CORES]
            found = [self._read(recorder, alike) for alike in _group(spans[start : start + step])]
            for index in indices[start : start + step] if expected else ():
                _check(found, {name: c[index : index + 1] for name, c in (expected or {}).items()})
        return [recorder.finish() for recorder in self._recorders[: len(starts)]]

    def spans(self, index: int) -> Iterator[Span]:
        number = bisect_right(self._starts, index) - 1
        batch, row = self.stored.batches[number], index - self._starts[number]
        tensors = iter(batch.tensors)
        for tensor in tensors:
            if tensor.num_rows == len(batch):
                yield Span(tensor, row * tensor.row_items, (row + 1) * tensor.row_items)
                continue
            if tensor not in self._offsets:
                self._offsets[tensor] = read_items(Recorder(), [Span.whole(tensor)])
            yield Span(tensor, row, row + 2)
            yield Span(next(tensors), *self._offsets[tensor][row : row + 2].tolist())

    def _read(self, recorder: Recorder, spans: Sequence[Span]) -> Any:
        pages = {page for span in spans for page, _, _ in span.pieces}
        if not spans[0].tensor.scheme.is_compressed:
            pages = pages - self._verified if self.verifies_raw else set()
            self._verified |= pages
        if len(pages) == 1:
            recorder.do(checksum, pages.pop().stored)
        elif pages:
            recorder.do(_checksum_each, [page.stored for page in pages])
        return read_items(recorder, spans)


def _checksum_each(pages: Sequence[memoryview]) -> None:
    drain(map(checksum, pages))


def _expanded_bytes(span: Span) -> int:
    scheme = span.tensor.scheme
    items = sum(page.num_items for page, _, _ in span.pieces)
    return items * scheme.code_size if scheme.is_compressed else 0


def _group(records: Sequence[Sequence[Span]]) -> list[list[Span]]:
    """The spans of one field and one scheme."""
    groups: dict[tuple[int, Scheme], list[Span]] = defaultdict(list)
    for spans in records:
        for position, span in enumerate(spans):
            groups[position, span.tensor.scheme].append(span)
    return list(groups.values())


def _check(found: Sequence[Any], expected: Mapping[str, Any]) -> None:
    """Each column's bytes must be somewhere in what was decoded."""
    contents = [items.tobytes() for items in found]
    for name, column in expected.items():
        if isinstance(column, np.ndarray):
            wanted = column.tobytes()
        else:
            wanted = b"".join(v.encode() if isinstance(v, str) else v.tobytes() for v in column)
        is_there = any(wanted in content for content in contents)
        tables.check(is_there, f"the floor decodes {name!r} wrongly; it may lack a new encoding")
