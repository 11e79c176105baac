"""Recognising tables without importing the libraries that make them."""

import sys

_ARROW_PROTOCOLS = ("__arrow_c_stream__", "__arrow_c_array__")
_TABLE_CLASSES = (
    "pandas.DataFrame",
    "pandas.Series",
    "polars.LazyFrame",
    "pyarrow.dataset.Dataset",
    "pyarrow.dataset.Scanner",
    "datasets.Dataset",
)


def is_tabular(data: object) -> bool:
    """Whether the Arrow layer can read `data` as a stream of record batches."""
    if any(hasattr(type(data), protocol) for protocol in _ARROW_PROTOCOLS):
        return True
    return any(is_instance(data, name) for name in _TABLE_CLASSES)


def is_table(data: object) -> bool:
    """Whether `data` is tabular and has named columns, unlike a lone array or series."""
    return is_tabular(data) and (hasattr(data, "schema") or hasattr(type(data), "columns"))


def is_instance(data: object, class_name: str) -> bool:
    """`isinstance` by dotted name: a module that is not loaded has made no instances."""
    module, _, name = class_name.rpartition(".")
    found = getattr(sys.modules.get(module), name, None)
    return isinstance(found, type) and isinstance(data, found)
