"""A target that is a snapshot, native or TensorFlow's."""

from collections.abc import Callable
from itertools import chain
from typing import Any, Unpack

from snapshot._api.options import WriterOptions
from snapshot._api.read.snapshot import Snapshot
from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.flows import as_flow
from snapshot._convert.formats.base import Contents
from snapshot._model.columns import layout
from snapshot._storage import Folder


def inherited_options(source: Snapshot | None, mode: str) -> dict[str, Any]:
    """What a new snapshot keeps of the one that it is made from."""
    if source is None or mode == "append":
        return {}
    return {"graph_hash": source.metadata.graph_hash}


def write_snapshot(
    read: Callable[[], Contents], place: Folder, **options: Unpack[WriterOptions]
) -> int:
    writer = JobWriter(place, **options)
    with writer.all_or_nothing(may_resume=bool(options.get("resume"))):
        if not writer.is_done:
            contents = read()
            writer.inherit_attrs(contents.attrs)
            flow = as_flow(contents.stream)
            # An empty batch carries the type, which a source without records has too.
            first = flow.narrowest, layout.empty(flow.narrowest)
            writer.write_columns(chain([first], flow.batches), stays=True)
    return writer.num_records
