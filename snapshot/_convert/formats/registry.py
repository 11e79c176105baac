"""Every source format. A new one is a module in this package, and a line here."""

from snapshot._convert.formats.base import SourceFormat
from snapshot._convert.formats.hdf5 import Hdf5
from snapshot._convert.formats.hugging_face import HuggingFace
from snapshot._convert.formats.ipc import ArrowIpc
from snapshot._convert.formats.media import Audio, Images
from snapshot._convert.formats.numpy_files import Npy, Npz
from snapshot._convert.formats.parquet import Parquet
from snapshot._convert.formats.safetensors import Safetensors
from snapshot._convert.formats.text import Csv, JsonLines
from snapshot._convert.formats.tfds import Tfds
from snapshot._convert.formats.tfrecord import TfRecord
from snapshot._convert.formats.webdataset import WebDataset
from snapshot._convert.formats.zarr import Zarr
from snapshot._text import quote

_ALL = (
    Parquet(),
    ArrowIpc(),
    TfRecord(),
    Tfds(),
    Npy(),
    Npz(),
    Hdf5(),
    Zarr(),
    Safetensors(),
    JsonLines(),
    Csv(),
    HuggingFace(),
    Images(),
    Audio(),
    WebDataset(),
)
SOURCE_FORMATS: dict[str, SourceFormat] = {format.name: format for format in _ALL}
SOURCE_OPTIONS = tuple(dict.fromkeys(option for format in _ALL for option in format.options))


def source_format_named(name: str) -> SourceFormat:
    if not isinstance(name, str) or name not in SOURCE_FORMATS:
        raise ValueError(f"source_format is one of {', '.join(SOURCE_FORMATS)}, not {quote(name)}")
    return SOURCE_FORMATS[name]
