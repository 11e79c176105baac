"""CSV and JSON Lines."""

from dataclasses import fields

from snapshot._convert.files import InputFile
from snapshot._convert.flows import as_flow, rounded
from snapshot._convert.formats.base import Contents, Request, TableFormat
from snapshot._convert.tables import Table
from snapshot._convert.text.csv_table import read_csv
from snapshot._convert.text.json_table import read_json
from snapshot._convert.text.options import TextOptions


class _TextFormat(TableFormat):
    rank = 1

    def contents_of(self, table: Table, request: Request) -> Contents:
        return in_given_widths(table, request)


class Csv(_TextFormat):
    name = "csv"
    title = "CSV"
    suffixes = r"(csv|tsv|tab|psv)(\.(gz|zst|bz2))?"
    options = tuple(option.name for option in fields(TextOptions))

    def read_table(self, files: list[InputFile], request: Request) -> Table:
        options, dtypes = TextOptions(**request.options), request.scalar_dtypes
        joins = request.joins_columns
        return read_csv(files, request.names, options, dtypes, request.progress, joins=joins)


class JsonLines(_TextFormat):
    name = "jsonl"
    title = "JSON Lines"
    suffixes = r"(jsonl?|ndjson|jsonlines)(\.(gz|zst|bz2))?"
    options = ("encoding", "text_columns")

    def read_table(self, files: list[InputFile], request: Request) -> Table:
        options = TextOptions(**request.options)
        texts = [name for name, dtype in request.scalar_dtypes.items() if dtype.kind == "text"]
        return read_json(files, request.names, options, texts, request.progress)


def in_given_widths(table: Table, request: Request) -> Contents:
    return Contents(table if request.schema is None else rounded(as_flow(table), request.schema))
