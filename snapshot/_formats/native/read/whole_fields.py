"""The rows of a `take`, with its threads given whole fields where that is quicker.

Otherwise they share the pages of one field after another, which suits a large field. For a small
one, waking them and waiting for them takes much of the time.
"""

from heapq import heapreplace
from itertools import pairwise

from snapshot._formats.native.read.batch_type import Projection
from snapshot._formats.native.read.stored_columns import StoredColumn, StoredGroup
from snapshot._formats.native.read.table import TENSOR_BYTES, TensorTable, unpack_tensor
from snapshot._model.columns import Column, Group
from snapshot._model.types.dtypes import Array
from snapshot._threads import map_threaded, single_threaded

# What the heaviest field decompresses. Less is not worth a thread, and more is better shared.
_MIN_FIELD_BYTES, _MAX_FIELD_BYTES = 128 << 10, 2 << 20
# How far the busiest thread may pass its fair share of the work.
_MAX_IMBALANCE = 1.1


def gather_rows(table: TensorTable, projection: Projection, firsts: Array, rows: Array) -> Column:
    column = projection.column
    fields = column.children if isinstance(column, StoredGroup) else ()
    if table.is_all_plain or not 1 < table.threads <= len(fields):
        return column.gather(table, firsts, rows, 1)
    first = int(firsts[0])  # that batch stands for them all
    num_batches = len(table.places) // len(projection.tensors)  # at most
    # Each field's tensors start with the one that counts it.
    edges = [*(first + field.counted_by[0] for field in fields), first + len(projection.tensors)]
    work = [_work(table, range(*pair), len(rows), num_batches) for pair in pairwise(edges)]
    # From a store, each field needs threads of its own for its requests.
    if table.places[first].file.concurrent_reads > 1 or not _suit_threads(work, table.threads):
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
