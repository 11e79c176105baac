"""TFRecord files of `Example`s or `SequenceExample`s."""

from snapshot._convert.files import InputFile
from snapshot._convert.flows import Flow
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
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
        places = [(file.folder, file.name) for file in source.files]
        batches = read_examples(places, schema=request.schema, progress=request.progress)
        return Contents(Flow.of_one_type(batches))
