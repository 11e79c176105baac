"""Zarr stores of version 2 or 3, read by zarr."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snapshot._convert.discovery.layouts import ZARR_METADATA
from snapshot._convert.files import InputFile
from snapshot._convert.formats.array_trees import ArrayTreeFormat, LazyArray, Tree
from snapshot._model.types import Field
from snapshot._model.types.mismatch import Path
from snapshot._storage import Entry, Folder


class Zarr(ArrayTreeFormat):
    name = "zarr"
    title = "Zarr"
    needs = ("zarr", "zarr")

    def files_in(self, folder: Folder, entries: list[Entry]) -> list[InputFile] | None:
        marks = [InputFile(folder, e.name, e.size) for e in entries if e.name in ZARR_METADATA]
        return marks[-1:] or None

    @contextmanager
    def open(self, file: InputFile) -> Iterator[Tree]:
        import zarr

        with file.reading(self.title):
            try:
                yield _tree(zarr.open(_store(file.folder), mode="r"), file.folder.path)
            except RuntimeError as error:  # as its codecs report damage
                raise ValueError(error) from error
            except ValueError as error:
                if str(error).startswith("No Zarr data type"):  # such as pickled objects
                    raise NotImplementedError(error) from error
                raise

    def tree_of(self, data: Any) -> Tree:
        return _tree(data, str(data.store_path))


def _store(folder: Folder) -> Any:
    from fsspec.implementations.arrow import ArrowFSWrapper
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from pyarrow.fs import LocalFileSystem
    from zarr.storage import FsspecStore, LocalStore

    filesystem, path = folder.to_arrow()
    if isinstance(filesystem, LocalFileSystem):
        return LocalStore(path, read_only=True)
    wrapped = AsyncFileSystemWrapper(ArrowFSWrapper(filesystem), asynchronous=True)
    return FsspecStore(wrapped, read_only=True, path=path)


def _tree(root: Any, name: str) -> Tree:
    import zarr

    tree = Tree(name)
    members = dict(root.members(max_depth=None)) if isinstance(root, zarr.Group) else {}
    by_path: dict[Path, Any] = {tuple(key.split("/")): members[key] for key in sorted(members)}
    for path, member in ({(): root} | by_path).items():
        tree.attrs[path] = member.attrs.asdict()
        if isinstance(member, zarr.Array):
            tree.arrays[path] = _array(member)
    return tree


def _array(array: Any) -> LazyArray:
    codecs = (*array.filters, *array.compressors)
    if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
        return LazyArray.unreadable("it is pickled, and unpickling could run any code")
    # The only Python objects that zarr has are bytes.
    item = Field("bytes") if array.dtype.kind == "O" else None
    chunk_rows = max(1, array.chunks[0]) if array.chunks else 1
    return LazyArray(array.shape, array.dtype, array.__getitem__, chunk_rows, item)
