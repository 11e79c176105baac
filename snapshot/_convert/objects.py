"""Other libraries' open objects, which `write` reads as a conversion would read their files."""

from dataclasses import replace
from itertools import chain
from typing import Any

from snapshot._api.write.feeds import Feed, check_records
from snapshot._model.columns import layout
from snapshot._model.python.tabular import is_instance
from snapshot._model.types.field_attrs import field_attrs

# The format that reads each class. By name, so that writing anything else loads no format.
_FORMAT_OF_CLASS: dict[str, str] = {
    "datasets.Dataset": "huggingface",
    "h5py.Group": "hdf5",
    "h5py.Dataset": "hdf5",
    "zarr.Group": "zarr",
    "zarr.Array": "zarr",
    "safetensors.safe_open": "safetensors",
}


def as_records(data: Any) -> Any:
    """A `Feed` if a source format reads such objects, and otherwise the data itself, checked."""
    for class_name, format_name in _FORMAT_OF_CLASS.items():
        if is_instance(data, class_name):
            return _feed(format_name, data)
    check_records(data)
    return data


def as_records_of_part(data: Any) -> Any:
    """Without a `Feed`'s field attrs, since parts that differed in them could not be committed."""
    records = as_records(data)
    return replace(records, field_attrs={}) if isinstance(records, Feed) else records


def _feed(format_name: str, data: Any) -> Feed:
    from snapshot._convert.flows import as_flow
    from snapshot._convert.formats.registry import SOURCE_FORMATS

    contents = SOURCE_FORMATS[format_name].read_object(data)
    flow = as_flow(contents.stream)
    # An empty batch carries the type, which a source without records has too.
    first = flow.narrowest, layout.empty(flow.narrowest)
    return Feed(chain([first], flow.batches), contents.attrs, field_attrs(flow.widest))
