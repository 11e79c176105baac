"""Telling a file's format from its name and its first bytes."""

import re
from enum import Enum

from snapshot._convert.files import InputFile
from snapshot._formats.tensorflow import is_tfrecord
from snapshot.errors import UnsupportedError


class Kind(Enum):
    PARQUET = "Parquet"
    ARROW = "Arrow IPC"
    TFRECORD = "TFRecord"
    NPY = ".npy"
    NPZ = ".npz"
    JSON = "JSON Lines"
    CSV = "CSV"


_HEAD_BYTES = 256
_MAGIC = {
    Kind.PARQUET: (b"PAR1\x15", b"PARE"),
    Kind.ARROW: (b"ARROW1\0\0", b"\xff\xff\xff\xff"),
    Kind.NPY: (b"\x93NUMPY",),
}
_SUFFIXES = {
    Kind.PARQUET: r"parquet|parq|pq",
    Kind.ARROW: r"arrows?|feather|ipc",
    Kind.TFRECORD: r"tfrec(ords?)?([-_.]\d.*)?(\.(gz|gzip|zlib|zz|z))?",
    Kind.NPY: r"npy",
    Kind.NPZ: r"npz",
    Kind.JSON: r"(jsonl?|ndjson|jsonlines)(\.(gz|zst|bz2))?",
    Kind.CSV: r"(csv|tsv|tab|psv)(\.(gz|zst|bz2))?",
}
# Intact files that a reader would call damaged, if their name led it to them.
_FOREIGN_MAGIC = {
    b"version https://git-lfs.github.com/spec/": "a Git LFS pointer, not the data it stands for",
    b"FEA1\0\0\0\0": "Feather 1, which is not supported",
    b"\x89HDF\r\n\x1a\n": "HDF5, which is not supported",
    b"Obj\x01": "Avro, which is not supported",
    b"SQLite format 3\0": "an SQLite database, which is not supported",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Office document, which is not supported",
}
_ENCRYPTED_PARQUET = b"PARE"
_OTHER_FORMAT = re.compile(
    r".*\.(gz|gzip|zst|zstd|bz2|xz|lz4|br|snappy|zip|tar|tgz|7z|rar"
    r"|txt|xml|html?|ya?ml|pdf|xlsx?|xlsb|ods|geojson|bson|msgpack|pkl|pickle|joblib"
    r"|orc|avro|lance|delta|iceberg|vortex|sqlite3?|db|duckdb|sql|lmdb|mdb|dta|sav|rds|arff"
    r"|h5|h5ad|hdf5?|nc|mat|fits|zarr|n5|safetensors|pt|pth|ckpt|onnx|gguf"
    r"|mds|beton|array_?record|riegeli|mcap|png|jpe?g|tiff?|wav|mp4)",
    re.IGNORECASE,
)


def kind_by_name(name: str) -> Kind | None:
    matching = (k for k, suffix in _SUFFIXES.items() if re.search(rf"\.({suffix})$", name.lower()))
    return next(matching, None)


def names_other_format(name: str) -> bool:
    """Whether the extension is a well-known one that is of no `Kind`."""
    return kind_by_name(name) is None and bool(_OTHER_FORMAT.fullmatch(name))


def kind_of(file: InputFile) -> Kind | None:
    head = file.head(_HEAD_BYTES)
    by_content = next((kind for kind, magic in _MAGIC.items() if head.startswith(magic)), None)
    by_name = kind_by_name(file.name)
    if by_name:
        _refuse_foreign(file, head)
    if by_name is Kind.PARQUET and head.startswith(_ENCRYPTED_PARQUET):
        raise UnsupportedError("it is encrypted Parquet, which is not supported", file=file.path)
    if by_name is Kind.TFRECORD or not (by_content or by_name):
        return by_name or (Kind.TFRECORD if head and is_tfrecord(file.folder, file.name) else None)
    return by_content or by_name


def settle_kind(file: InputFile, *, delimited: bool) -> Kind:
    """The kind of a file that must be read. `delimited` takes one of no known kind for CSV."""
    if kind := kind_of(file):
        return kind
    head = file.head(_HEAD_BYTES)
    _refuse_foreign(file, head)
    if delimited:
        return Kind.CSV
    if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head):
        return Kind.JSON
    if re.search(r"\.txt(\.\w+)?$", file.name.lower()):
        return Kind.CSV
    reason = f"it is not a snapshot or one of {', '.join(kind.value for kind in Kind)}"
    if not names_other_format(file.name) or file.name.endswith((".gz", ".zst", ".bz2")):
        reason += "; if it is delimited text, pass delimiter= (--delimiter)"
    raise UnsupportedError(reason, file=file.path)


def _refuse_foreign(file: InputFile, head: bytes) -> None:
    for magic, description in _FOREIGN_MAGIC.items():
        if head.startswith(magic):
            raise UnsupportedError(f"it is {description}", file=file.path)
