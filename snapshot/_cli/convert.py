"""`snapshot convert`."""

from contextlib import ExitStack
from typing import Any

import click

import snapshot
from snapshot._cli.options import (
    columns_option,
    cycle_length_option,
    position_option,
    revision_option,
    select_columns,
    split_names,
)
from snapshot._cli.output import json_option, print_json, print_line
from snapshot._cli.schema_option import schema_option
from snapshot._formats import detect
from snapshot._progress import progress_bar
from snapshot._storage import locate

# Spelled out, so that `--help` need not load pyarrow.
_FORMATS = (
    *("snapshot", "tensorflow", "parquet", "arrow", "jsonl"),
    *("huggingface", "tfrecord", "csv", "npy", "npz"),
)


def _names(context: click.Context, option: click.Parameter, lists: tuple[str, ...]) -> Any:
    return split_names(*lists) if lists else None


def _delimiter(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    return "\t" if text in ("tab", "\\t") else text


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.argument("target")
@click.option(
    "--format",
    type=click.Choice(_FORMATS),
    help="The target's format. By default its extension decides, or it is a snapshot.",
)
@click.option(
    "--source-format", metavar="KIND", help="The source's kind, such as csv, if it cannot be told."
)
@columns_option
@revision_option
@click.option("--split", metavar="NAME", help="Take only this split, such as train.")
@click.option("--split-field", metavar="NAME", help="Add a field that holds each record's split.")
@click.option(
    "--join-columns", is_flag=True, help="Let files differ in their columns, and fill in nulls."
)
@schema_option
@click.option("--compression", metavar="CODEC", help="Such as zstd, snappy, gzip, lz4 or none.")
@click.option(
    "--mode",
    type=click.Choice(["create", "overwrite", "append"]),
    help="What to do about an existing target. The default, create, refuses it.",
)
@click.option(
    "--format-version",
    "version",
    type=click.IntRange(1, 2),
    help="TensorFlow target: its record format.",
)
@click.option(
    "--max-shard-bytes",
    type=click.IntRange(min=1),
    metavar="N",
    help="The size of a shard. A Parquet or TFRecord target then is a folder of them.",
)
@click.option(
    "--escape-formulas/--no-escape-formulas",
    default=None,
    help="CSV target: whether text such as =1+1 gets an apostrophe before it, as by default.",
)
@position_option
@cycle_length_option
@click.option("--encoding", metavar="NAME", help="Text: the encoding, such as cp1251.")
@click.option(
    "--text-columns",
    metavar="A,B",
    multiple=True,
    callback=_names,
    help="Text: keep these columns as text, whatever they look like.",
)
@click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="CSV: such as ';' or tab.")
@click.option(
    "--header-line", type=click.IntRange(min=0), help="CSV: the header's line, or 0 for no header."
)
@click.option(
    "--quoting/--no-quoting", default=None, help='CSV: whether " encloses values or is plain text.'
)
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
@click.option("--date-format", metavar="FORMAT", help="CSV: how dates are written, as in %d/%m/%Y.")
@click.option(
    "--null-values",
    metavar="A,B",
    multiple=True,
    callback=_names,
    help="CSV: what marks a missing value, in place of NA, null and the like.",
)
@click.option(
    "--keep-empty-rows/--no-keep-empty-rows",
    default=None,
    help="CSV: whether empty rows are records of nulls.",
)
@click.option(
    "--unescape-formulas",
    is_flag=True,
    default=None,
    help="CSV: take away the apostrophe that an export put before text such as =1+1.",
)
@json_option
def convert(
    sources: tuple[str, ...], target: str, columns: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Convert to, from and between snapshots.

    SOURCE is a snapshot, native or TensorFlow's; or a file, folder or quoted pattern of Parquet,
    Arrow IPC, TFRecord, .npy, .npz, JSON Lines, CSV, images, sound, WebDataset, Hugging Face, TFDS,
    HDF5, Zarr or safetensors. Several files are read in the order given.

    TARGET is a snapshot unless it ends in .parquet, .arrow, .jsonl, .csv, .tfrecord, .npy or .npz.
    It appears whole or not at all.

    \b
    Examples:
      snapshot convert clicks.csv clicks
      snapshot convert clicks clicks.parquet --columns user,time
      snapshot convert photos train --split train
      snapshot convert 'records/train-*.tfrecord' train
      snapshot convert part-9.parquet part-10.parquet parts
      snapshot convert train for_tf --format tensorflow
      snapshot convert train for_hub --format huggingface
    """
    source = sources[0] if len(sources) == 1 else list(sources)
    with ExitStack() as stack:
        origin, names = _pick(source, columns, options, stack)
        progress = stack.enter_context(progress_bar("Converting"))
        count = snapshot.convert(origin, target, columns=names, progress=progress, **options)
    if as_json:
        print_json({"source": source, "target": target, "num_records": count})
    else:
        print_line(f"Wrote {count:,} {'record' if count == 1 else 'records'} to {target}")


def _pick(
    source: str | list[str], columns: tuple[str, ...], options: dict[str, Any], stack: ExitStack
) -> tuple[str | list[str] | snapshot.Snapshot, list[str] | None]:
    """A snapshot's fields are named as in the other commands, which takes its schema."""
    revision = options.pop("revision")
    if revision is not None and not isinstance(source, str):
        raise click.UsageError("--revision is for one snapshot, but there are several sources")
    if not isinstance(source, str) or not (
        revision is not None or (columns and detect(locate(source)))
    ):
        return source, split_names(*columns) if columns else None
    reading = {name: options.pop(name) for name in ("drop_position", "cycle_length")}
    snap = stack.enter_context(snapshot.open(source, revision=revision, **reading))
    return select_columns(snap, columns), None
