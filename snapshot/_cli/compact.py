"""`snapshot compact`."""

import click

import snapshot
from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._cli.options import message_option
from snapshot._cli.output import format_bytes, format_count, json_option, print_json, print_line
from snapshot._formats.base import Sizes
from snapshot._formats.sink import DEFAULT_SHARD_BYTES


@click.command()
@click.argument("path")
@click.option(
    "--compression", metavar="CODEC", default="auto", help="For new shards: zstd or none."
)
@click.option(
    "--max-shard-bytes",
    type=click.IntRange(min=1),
    default=DEFAULT_SHARD_BYTES,
    metavar="N",
    help="The size of a new shard.",
)
@message_option
@json_option
def compact(path: str, compression: str, max_shard_bytes: int, message: str, as_json: bool) -> None:
    """Join the small shards of the snapshot at PATH, and drop deleted records and fields.

    The records do not change. The old shards stay on disk until `snapshot gc` removes them.
    """
    with snapshot.edit(
        path, message=message, compression=compression, max_shard_bytes=max_shard_bytes
    ) as edit:
        before = _measure(edit.snapshot)
        edit.compact()
        after = _measure(edit.snapshot)
    if as_json:
        print_json({"before": _as_json(before), "after": _as_json(after)})
    elif before == after:
        print_line("Nothing to compact")
    else:
        print_line(f"Compacted {_describe(before)} to {_describe(after)}")


def _measure(snap: Snapshot) -> Sizes:
    return source_of(snap).stored.sizes(max_shards=1)


def _as_json(sizes: Sizes) -> dict[str, int]:
    return {"num_shards": sizes.num_shards, "stored_bytes": sizes.stored_bytes}


def _describe(sizes: Sizes) -> str:
    return f"{format_bytes(sizes.stored_bytes)} in {format_count(sizes.num_shards, 'shard')}"
