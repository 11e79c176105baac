"""Images and sound of which a row holds only the path."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from snapshot._convert.files import warn
from snapshot._convert.formats.hugging_face.features import ColumnPath, Features, Media
from snapshot._storage import Folder, locate

# The files' sizes are not known, so a batch of paths is filled a few rows at a time.
_FILLED_ROWS = 32


class LinkedFiles:
    """Reads the files within `root`, or any local file if there is no root.

    A table that someone else made must not pull this machine's other files into the target.
    """

    def __init__(self, root: Folder | None = None) -> None:
        self._root = root
        self._has_warned = False

    def filled(self, batches: Iterator[Any], features: Features) -> Iterator[Any]:
        paths = [path for path, feature in features.items() if isinstance(feature, Media)]
        for batch in batches:
            rows = batch.to_struct_array() if paths else None
            if not (lacking := [path for path in paths if _lacks_bytes(rows, path)]):
                yield batch
                continue
            for start in range(0, len(batch), _FILLED_ROWS):
                yield self._fill_batch(batch.slice(start, _FILLED_ROWS), lacking)

    def _fill_batch(self, batch: Any, paths: list[ColumnPath]) -> Any:
        for name, *rest in paths:
            position = batch.schema.get_field_index(name)
            field, values = batch.field(position), batch[position].to_pylist()
            self._fill(values, tuple(rest))
            batch = batch.set_column(position, field, pa.array(values, field.type))
        return batch

    def _fill(self, value: Any, path: ColumnPath) -> None:
        if isinstance(value, list):
            for item in value:
                self._fill(item, path)
        elif value is not None and path:
            self._fill(value[path[0]], path[1:])
        elif value is not None and value["bytes"] is None and value.get("path"):
            value["bytes"] = self._read(value["path"])

    def _read(self, path: str) -> bytes | None:
        place = self._place(path)
        if place and (entry := place.stat()) and not entry.is_folder:
            folder, name = place.split()
            return folder.read(name, sys.maxsize)
        if not self._has_warned:
            self._has_warned = True
            where = f"within {self._root.path}" if self._root else "on this machine"
            reason = f"a row holds only this path, and there is no such file {where}"
            warn(path, f"{reason}; the bytes of such rows stay null")
        return None

    def _place(self, path: str) -> Folder | None:
        if "://" in path or "\0" in path:
            return None
        if self._root is None:
            return locate(path)
        inner = path.removeprefix(self._root.path.rstrip("/") + "/")
        if inner.startswith("/") or ".." in inner.replace("\\", "/").split("/"):
            return None
        return self._root.child(inner)


def _lacks_bytes(array: Any, path: ColumnPath) -> bool:
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        array = array.flatten()
    name = path[0] if path else "bytes"
    if not isinstance(array, pa.StructArray) or (position := array.type.get_field_index(name)) < 0:
        return False
    member = array.flatten()[position]
    return _lacks_bytes(member, path[1:]) if path else member.null_count > array.null_count
