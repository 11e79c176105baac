"""Compressing a file of text as a whole."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pyarrow as pa

COMPRESSIONS = ("none", "gzip", "zstd", "bz2")
SUFFIXES = {"gz": "gzip", "zst": "zstd", "bz2": "bz2"}


def compressing(sink: Any, compression: str) -> AbstractContextManager[Any]:
    if compression == "none":
        return nullcontext(sink)
    return pa.CompressedOutputStream(sink, compression)  # type: ignore[no-any-return]
