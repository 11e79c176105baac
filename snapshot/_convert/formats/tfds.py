"""A folder that TensorFlow Datasets has prepared: TFRecord files, typed by `features.json`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from snapshot._convert.files import InputFile
from snapshot._convert.flows import Batch, Flow
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.formats.tfds_features import FEATURES_NAME, Feature, read_features
from snapshot._formats.tensorflow import read_examples
from snapshot._model.types import Struct
from snapshot._model.types.mismatch import schema_errors
from snapshot.errors import CorruptError, NotFoundError, UnsupportedError

# A data set's name has no hyphen, but a split's may.
_SHARD = re.compile(r"\w+-(?P<split>.+)\.(?P<format>\w+)-\d+-of-\d+")
_MAX_FEATURES_BYTES = 64 << 20


class Tfds(SourceFormat):
    name = "tfds"
    title = "TFDS"

    def recognises(self, file: InputFile) -> bool:
        match = _SHARD.fullmatch(file.name)
        return match is not None and match["format"] == "tfrecord"

    def splits(self, files: list[InputFile]) -> dict[str, list[InputFile]]:
        found = defaultdict(list)
        for file in files:
            if match := _SHARD.fullmatch(file.name):
                found[match["split"]].append(file)
        return found

    def read(self, source: Source, request: Request) -> Contents:
        feature = _feature_of(source.files)
        stored = feature.stored
        places = [(file.folder, file.name) for file in source.files]
        schema = Struct(tuple(stored), tuple(stored.values()))

        def batches() -> Iterator[Batch]:
            position = 0
            for node, column in read_examples(places, schema=schema, progress=request.progress):
                members = zip(node.members, column.children, strict=True)  # type: ignore[union-attr]
                with schema_errors(position):
                    built = feature.build(dict(members))
                yield feature.node, built
                position += len(built)

        return Contents(Flow(batches(), feature.node, feature.node))


def _feature_of(files: list[InputFile]) -> Feature:
    folder = files[0].folder
    for file in files:
        if file.folder.path != folder.path:
            reason = f"this is another version or config than {folder.path}; name one of the two"
            raise UnsupportedError(reason, file=file.folder.path)
        if (match := _SHARD.fullmatch(file.name)) and match["format"] != "tfrecord":
            reason = "only a data set that was prepared with file_format='tfrecord' is supported"
            raise UnsupportedError(reason, file=file.path)
    path = folder.path_of(FEATURES_NAME)
    if folder.stat(FEATURES_NAME) is None:
        reason = "TFDS keeps the types here; without them, leave out source_format="
        raise NotFoundError(reason, file=path)
    try:
        description: Any = json.loads(folder.read(FEATURES_NAME, _MAX_FEATURES_BYTES))
        return read_features(description, folder)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise CorruptError(f"it does not describe TFDS features: {error!r}", file=path) from None
