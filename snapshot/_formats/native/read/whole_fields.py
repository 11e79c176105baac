"""The rows of a `take`, with each thread decoding whole fields where that is quicker.

The other way is to split the pages of one field after another among the threads. That suits a
large field, but a small field spends much of its time waking the threads and waiting for them.
"""

from heapq import heapreplace
from itertools import pairwise

from snapshot._formats.native.read.batch_type import Projection
from snapshot._formats.native.read.stored_columns import StoredColumn, StoredGroup
from snapshot._formats.native.read.table import TENSOR_BYTES, TensorTable, unpack_tensor
from snapshot._model.columns import Column, Group
from snapshot._model.types.dtypes import Array
from snapshot._threads import map_threaded, single_threaded

# What the heaviest field decompresses. Less is not worth a thread, and more is worth splitting.
_MIN_FIELD_BYTES, _MAX_FIELD_BYTES = 128 << 10, 2 << 20
# How far the busiest thread may pass its fair share of the work.
_MAX_IMBALANCE = 1.1


def gather_rows(table: TensorTable, projection: Projection, firsts: Array, rows: Array) -> Column:
    column = projection.column
    fields = column.children if isinstance(column, StoredGroup) else ()
    if (
        table.is_all_plain
        or not 1 < table.threads <= len(fields)
        # From a store, each field needs threads of its own for its requests.
        or table.places[firsts[0]].file.concurrent_reads > 1
    ):
        return column.gather(table, firsts, rows, 1)
    first = int(firsts[0])  # that batch stands for them all
    # Each field's tensors start with the one that counts it.
    bounds = [*(field.counted_by[0] for field in fields), len(projection.tensors)]
    num_batches = len(table.places) // bounds[-1]  # or fewer, if other selections were read too
    work = [
        _work(table, range(first + start, first + stop), len(rows), num_batches)
        for start, stop in pairwise(bounds)
    ]
    if not _suit_threads(work, table.threads):
        return column.gather(table, firsts, rows, 1)

    def gather(field: StoredColumn) -> Column:
        with single_threaded():
            return field.gather(table, firsts, rows, 1)

    return Group(tuple(map_threaded(gather, fields, table.threads)))


def _work(table: TensorTable, tensors: range, num_rows: int, num_batches: int) -> int:
    """About how many bytes are decompressed for that many rows of batches with such tensors."""
    total = 0
    for tensor in tensors:
        _, _, page_items, num_items, number, _, _ = unpack_tensor(
            table.tensors.view, tensor * TENSOR_BYTES
        )
        if (codec := table.schemes[number].codec).is_compressed:
            row_items = max(page_items, num_items // len(table.places[tensor].records))
            items = min(num_rows * row_items, num_batches * num_items)
            total += items * (codec.code_size - codec.low_bytes)
    return total


def _suit_threads(work: list[int], threads: int) -> bool:
    if not _MIN_FIELD_BYTES <= max(work) <= _MAX_FIELD_BYTES:
        return False
    loads = [0] * threads
    for size in work:  # each field goes to the thread that is free first
        heapreplace(loads, loads[0] + size)
    return max(loads) * threads <= _MAX_IMBALANCE * sum(work)
