"""Hugging Face's data sets: tables in other formats, with features and splits described beside."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

from snapshot import _arrow
from snapshot._convert.files import InputFile, warn
from snapshot._convert.formats.base import Contents, Request, TableFormat
from snapshot._convert.formats.hugging_face.card import read_card
from snapshot._convert.formats.hugging_face.features import Features, described, features_in
from snapshot._convert.formats.hugging_face.linked_files import LinkedFiles
from snapshot._convert.formats.ipc import ArrowIpc
from snapshot._convert.tables import Table
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import SnapshotError

_MAX_JSON_BYTES = 16 << 20


class HuggingFace(TableFormat):
    """Only their contents tell its files from other tables, so it is put around any of those."""

    name = "huggingface"
    title = "Hugging Face"

    def __init__(self, stored_as: TableFormat | None = None) -> None:
        self._stored_as = stored_as or ArrowIpc()

    def splits(self, files: list[InputFile]) -> dict[str, list[InputFile]]:
        root, found = files[0].root, defaultdict(list)
        if _json_in(root, "dataset_dict.json") is not None:
            for file in files:
                if file.parents:
                    found[file.parents[0]].append(file)
            return found
        if split := _saved_split(root):
            return {split: files}
        return read_card(root).splits(files) or self._stored_as.splits(files)

    def read_table(self, files: list[InputFile], request: Request) -> Table:
        table, root = self._stored_as.read_table(files, request), files[0].root
        card, schemas = read_card(root), table.schemas or [table.schema] * len(files)
        of_files = [
            _stored_features(schema) | card.features_of(file)
            for file, schema in zip(files, schemas, strict=True)
        ]
        return _with_features(table, _agreed(of_files, files), LinkedFiles(root))

    def contents_of(self, table: Table, request: Request) -> Contents:
        return self._stored_as.contents_of(table, request)

    def read_object(self, data: Any) -> Contents:
        schema, batches = _arrow.open_stream(data)
        table = Table.of_parts(schema, [batches])
        features = features_in(data.features.to_dict())
        for name, feature in data.features.items():
            if hasattr(feature, "shape"):  # the stream has shaped it, and allows for null numbers
                features.pop((name,), None)
        return Contents(_with_features(table, features, LinkedFiles()))


def _saved_split(folder: Folder) -> str | None:
    """Its name in a `DatasetDict` comes first: both halves of `train_test_split` say `train`."""
    state = _json_in(folder, "state.json")
    if state is None:
        return None
    parent, name = folder.split()
    if _json_in(parent, "dataset_dict.json") is not None:
        return name
    split = state.get("_split")
    return split if isinstance(split, str) and split.isidentifier() else None


def _with_features(table: Table, features: Features, linked: LinkedFiles) -> Table:
    if not features:
        return table
    parts = [linked.filled(part, features) for part in table.parts]
    return replace(table.with_parts(table.schema, parts), refine=partial(described, features))


def _stored_features(schema: Any) -> Features:
    """Those that `datasets` puts in each Arrow and Parquet file."""
    try:
        return features_in(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}


def _agreed(of_files: list[Features], files: list[InputFile]) -> Features:
    """One file's class names would mislabel the rows of a file that has others."""
    agreed: Features = {}
    disputed = set()
    for features, file in zip(of_files, files, strict=True):
        for path, feature in features.items():
            if agreed.setdefault(path, feature) != feature and path not in disputed:
                disputed.add(path)
                reason = f"its feature {quote('/'.join(path))} differs from that of earlier files"
                warn(file.path, f"{reason}, so the values are kept without class names or shape")
    return {path: feature for path, feature in agreed.items() if path not in disputed}


def _json_in(folder: Folder, name: str) -> dict[str, Any] | None:
    try:
        value = json.loads(folder.read(name, _MAX_JSON_BYTES))
    except (SnapshotError, ValueError, RecursionError):  # absent, or some other tool's file
        return None
    return value if isinstance(value, dict) else None
