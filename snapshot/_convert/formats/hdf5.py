"""HDF5 files, read by h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from snapshot._convert.files import InputFile, warn
from snapshot._convert.formats.array_trees import ArrayTreeFormat, LazyArray, Tree
from snapshot._model.types import Field
from snapshot._model.types.mismatch import Path
from snapshot._text import quote


class Hdf5(ArrayTreeFormat):
    name = "hdf5"
    title = "HDF5"
    suffixes = "h5|hdf5?"
    magic = (b"\x89HDF\r\n\x1a\n",)
    needs = ("h5py", "hdf5")

    @contextmanager
    def open(self, file: InputFile) -> Iterator[Tree]:
        import h5py

        with file.reading(self.title), file.open() as stream:
            try:
                with h5py.File(stream, "r") as root:
                    yield _Walk(file.path, is_callers=False).tree(root)
            except RuntimeError as error:  # one of h5py's words for damage
                raise ValueError(error) from error

    def tree_of(self, data: Any) -> Tree:
        return _Walk(data.file.filename, is_callers=True).tree(data)


class _Walk:
    """An object that the caller has opened is read as h5py would give it to them.

    Its strings stay bytes, and it may lead to other files. A file that we open leads to none.
    """

    def __init__(self, name: str, *, is_callers: bool) -> None:
        self._tree = Tree(name)
        self._is_callers = is_callers

    def tree(self, root: Any) -> Tree:
        self._visit(root, (), ())
        return self._tree

    def _visit(self, member: Any, path: Path, above: tuple[Any, ...]) -> None:
        import h5py

        self._tree.attrs[path] = member.attrs
        if isinstance(member, h5py.Dataset):
            self._add(member, path)
        elif isinstance(member, h5py.Group):
            above = (*above, member)
            for name in member:
                is_external = isinstance(member.get(name, getlink=True), h5py.ExternalLink)
                child = None if is_external and not self._is_callers else member.get(name)
                if child is None:
                    obstacle = f"{quote(name)} is a broken link, or one to another file"
                    self._tree.arrays[*path, name] = LazyArray.unreadable(obstacle)
                elif child in above:
                    warn(self._tree.name, f"leaving out {quote(name)}, a link to a group above it")
                else:
                    self._visit(child, (*path, name), above)

    def _add(self, dataset: Any, path: Path) -> None:
        arrays, dtype = self._tree.arrays, dataset.dtype
        if obstacle := self._obstacle(dataset):
            arrays[path] = LazyArray.unreadable(obstacle)
        elif dtype.names and dtype.hasobject:  # a table, with strings or the like in some columns
            for name in dtype.names:
                arrays[*path, name] = self._array(dataset, dtype[name], dataset.fields(name))
        else:
            arrays[path] = self._array(dataset, dtype, dataset)

    def _array(self, dataset: Any, dtype: np.dtype[Any], values: Any) -> LazyArray:
        import h5py

        array = LazyArray(
            (*dataset.shape, *dtype.shape),
            dtype.base,
            values.__getitem__,
            dataset.chunks[0] if dataset.chunks else 1,
        )
        if string := h5py.check_string_dtype(dtype):
            is_text = string.encoding == "utf-8" and not self._is_callers
            return replace(array, item=Field("text" if is_text else "bytes"))
        item = h5py.check_vlen_dtype(dtype)
        if item is not None and dataset.ndim == 1 and item.kind in "biufc":
            return replace(array, item=Field(item, (None,)))
        return array

    def _obstacle(self, dataset: Any) -> str | None:
        import h5py

        if dataset.shape is None:
            return "it has no shape"
        if (dataset.is_virtual or dataset.external) and not self._is_callers:
            return "its data is in other files, so open it with h5py and call snapshot.write"
        settings = dataset.id.get_create_plist()
        for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                return f"h5py lacks its filter, number {code}, which importing hdf5plugin may add"
        return None
