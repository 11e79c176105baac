"""CSV and JSON Lines."""

from dataclasses import fields

from snapshot._convert.flows import as_flow, rounded
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.tables import Table
from snapshot._convert.text.csv_table import read_csv
from snapshot._convert.text.json_table import read_json
from snapshot._convert.text.options import TextOptions


class Csv(SourceFormat):
    name = "csv"
    title = "CSV"
    suffixes = r"(csv|tsv|tab|psv)(\.(gz|zst|bz2))?"
    rank = 1
    options = tuple(option.name for option in fields(TextOptions))

    def read(self, source: Source, request: Request) -> Contents:
        options, dtypes = TextOptions(**request.options), request.scalar_dtypes
        table = read_csv(source.files, request.names, options, dtypes, request.progress)
        return _in_given_widths(table, request)


class JsonLines(SourceFormat):
    name = "jsonl"
    title = "JSON Lines"
    suffixes = r"(jsonl?|ndjson|jsonlines)(\.(gz|zst|bz2))?"
    rank = 1
    options = ("encoding", "text_columns")

    def read(self, source: Source, request: Request) -> Contents:
        options = TextOptions(**request.options)
        texts = [name for name, dtype in request.scalar_dtypes.items() if dtype.kind == "text"]
        table = read_json(source.files, request.names, options, texts, request.progress)
        return _in_given_widths(table, request)


def _in_given_widths(table: Table, request: Request) -> Contents:
    return Contents(table if request.schema is None else rounded(as_flow(table), request.schema))
