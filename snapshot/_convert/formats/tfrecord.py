"""TFRecord files of `Example`s or `SequenceExample`s."""

from snapshot._convert.files import InputFile, warn
from snapshot._convert.flows import Flow
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.formats.tfds_features import FEATURES_NAME
from snapshot._formats.tensorflow import is_tfrecord, read_examples


class TfRecord(SourceFormat):
    name = "tfrecord"
    title = "TFRecord"
    suffixes = r"tfrec(ords?)?([-_.]\d.*)?(\.(gz|gzip|zlib|zz|z))?"
    rank = 0
    uses_schema = True

    def recognises(self, file: InputFile) -> bool:
        return is_tfrecord(file.folder, file.name)

    def read(self, source: Source, request: Request) -> Contents:
        if request.schema is None and (folder := source.files[0].folder).stat(FEATURES_NAME):
            reason = f"features are read as they are stored, without the types in {FEATURES_NAME}"
            warn(folder.path, f"{reason}; for those, pass source_format='tfds' (--source-format)")
        places = [(file.folder, file.name) for file in source.files]
        batches = read_examples(places, schema=request.schema, progress=request.progress)
        return Contents(Flow.of_one_type(batches))
