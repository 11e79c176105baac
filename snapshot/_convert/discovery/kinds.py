"""Telling a file's format from its name and its first bytes."""

import re

from snapshot._convert.files import GIT_LFS_MAGIC, InputFile
from snapshot._convert.formats.base import SourceFormat
from snapshot._convert.formats.registry import SOURCE_FORMATS
from snapshot.errors import UnsupportedError

_HEAD_BYTES = 256
_SUFFIX = re.compile(
    r"\.(?:{})$".format(
        "|".join(f"(?P<{name}>{k.suffixes})" for name, k in SOURCE_FORMATS.items() if k.suffixes)
    )
)
# Intact files that a reader would call damaged, if their name led it to them.
_FOREIGN_MAGIC = {
    GIT_LFS_MAGIC: "a Git LFS pointer, not the data it stands for",
    b"FEA1\0\0\0\0": "Feather 1, which is not supported",
    b"Obj\x01": "Avro, which is not supported",
    b"SQLite format 3\0": "an SQLite database, which is not supported",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Office document, which is not supported",
}
_ENCRYPTED_PARQUET = b"PARE"
_KNOWN_EXTENSION = re.compile(
    r".*\.(gz|gzip|zst|zstd|bz2|xz|lz4|br|snappy|zip|tar|tgz|7z|rar"
    r"|txt|xml|html?|ya?ml|pdf|xlsx?|xlsb|ods|json|geojson|bson|msgpack|pkl|pickle|joblib"
    r"|orc|avro|lance|delta|iceberg|vortex|sqlite3?|db|duckdb|sql|lmdb|mdb|dta|sav|rds|arff"
    r"|h5|h5ad|hdf5?|nc|mat|fits|zarr|n5|safetensors|pt|pth|ckpt|onnx|gguf"
    r"|mds|beton|array_?record|riegeli|mcap|png|jpe?g|tiff?|wav|mp4)",
    re.IGNORECASE,
)


def kind_by_name(name: str) -> SourceFormat | None:
    match = _SUFFIX.search(name.lower())
    return SOURCE_FORMATS[str(match.lastgroup)] if match else None


def has_known_extension(name: str) -> bool:
    """Whether it is one of a well-known format, so that no snapshot or delimited text has it."""
    return bool(_KNOWN_EXTENSION.fullmatch(name))


def kind_of(file: InputFile) -> SourceFormat | None:
    by_name = kind_by_name(file.name)
    if by_name and by_name.file_is_record:
        return by_name
    kinds, head = SOURCE_FORMATS.values(), file.head(_HEAD_BYTES)
    by_content = next((kind for kind in kinds if head.startswith(kind.magic)), None)
    if by_name is None:
        return by_content or next((kind for kind in kinds if head and kind.recognises(file)), None)
    if by_name.rank < SourceFormat.rank:  # the others may only lie beside the data
        _refuse_foreign(file, head)
    if by_name.name == "parquet" and head.startswith(_ENCRYPTED_PARQUET):
        raise UnsupportedError("it is encrypted Parquet, which is not supported", file=file.path)
    # A TFRecord file starts with a length, which may look like anything.
    return by_name if by_name.name == "tfrecord" else by_content or by_name


def settle_kind(file: InputFile, *, delimited: bool) -> SourceFormat:
    """The kind of a file that must be read. `delimited` takes one of no known kind for CSV."""
    kind = kind_of(file)
    if kind and kind.rank < SourceFormat.rank:
        return kind
    head = file.head(_HEAD_BYTES)
    _refuse_foreign(file, head)
    if kind:
        return kind
    if delimited:
        return SOURCE_FORMATS["csv"]
    if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head):
        return SOURCE_FORMATS["jsonl"]
    if re.search(r"\.txt(\.\w+)?$", file.name.lower()):
        return SOURCE_FORMATS["csv"]
    reason = (
        "it is not a snapshot, nor of a kind that is known by its name or its first bytes; "
        f"source_format= (--source-format) names one of {', '.join(SOURCE_FORMATS)}"
    )
    if not has_known_extension(file.name) or file.name.endswith((".gz", ".zst", ".bz2")):
        reason += "; if it is delimited text, pass delimiter= (--delimiter)"
    raise UnsupportedError(reason, file=file.path)


def _refuse_foreign(file: InputFile, head: bytes) -> None:
    for magic, description in _FOREIGN_MAGIC.items():
        if head.startswith(magic):
            raise UnsupportedError(f"it is {description}", file=file.path)
