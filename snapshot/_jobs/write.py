"""`snapshot.write`."""

from typing import Any, Unpack

from snapshot._api.options import WriterOptions
from snapshot._api.read.arguments import as_flag
from snapshot._api.write.batch_streams import columns_of, warn_of_batches
from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.objects import as_records
from snapshot._storage import Location


def write(
    path: Location, records: Any, *, batched: bool | None = None, **options: Unpack[WriterOptions]
) -> int:
    """Write a whole snapshot, and return the number of records that the job has written.

    `records` is an iterable of records, a dict of columns, another snapshot, any Arrow table or
    stream, or an iterable of tables. The options are those of `Writer`. With `resume=`,
    resumed records are skipped.

    With `batched=True`, `records` is an iterable of batches, such as a `DataLoader` or
    `Snapshot.batches`. Without it each batch is stored as one record, and those two cause a warning
    unless you pass `batched=False`.
    """
    if batched is None:
        warn_of_batches(records)
    elif as_flag("batched", batched):
        batches = columns_of(records)
        with JobWriter(path, **options) as writer:
            writer.write_batches(batches)
        return writer.num_records
    records = as_records(records)
    with JobWriter(path, **options) as writer:
        writer.write_all(records)
    return writer.num_records
