"""`snapshot.write`."""

from typing import Any, Unpack

from snapshot._api.options import WriterOptions
from snapshot._api.write.feeds import check_records
from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.objects import as_records
from snapshot._storage import Location


def write(path: Location, records: Any, **options: Unpack[WriterOptions]) -> int:
    """Write a whole snapshot, and return the number of records that the job has written.

    `records` is an iterable of records, a dict of columns, another snapshot, any Arrow table or
    stream, or an iterable of tables. The options are those of `Writer`. With `resume=`,
    resumed records are skipped.
    """
    records = as_records(records)
    check_records(records)
    with JobWriter(path, **options) as writer:
        writer.write_all(records)
    return writer.num_records
