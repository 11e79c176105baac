"""What the views of one source have in common."""

from snapshot._formats.base import StoredSnapshot
from snapshot._formats.source import Source
from snapshot._model.types import Node
from snapshot._model.types.mismatch import Path


class View(Source):
    """Has the length, the facts and the costs of `source`, unless a subclass says otherwise."""

    def __init__(self, source: Source, root: Node) -> None:
        self.source = source
        self.root = root
        self.threads = source.threads
        self.can_seek = source.can_seek
        self.concurrent_reads = source.concurrent_reads

    @property
    def stored(self) -> StoredSnapshot:
        return self.source.stored

    def __len__(self) -> int:
        return len(self.source)

    def close(self) -> None:
        self.source.close()

    def mean_record_bytes(self) -> int:
        return self.source.mean_record_bytes()

    def stored_path(self, path: Path) -> Path:
        return self.source.stored_path(path)
