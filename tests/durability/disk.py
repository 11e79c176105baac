"""A disk that fails on request, and that knows what a power cut could take from it.

It stands in for `os` in the storage layer. Every change is made to the real files too, so the
library reads what it would always read; only `fsync` is not passed on.
"""

import errno
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from snapshot._storage import local, locks


@dataclass
class Write:
    offset: int
    data: bytes
    # After a failed sync Linux calls the pages clean, so no later sync writes them.
    is_dropped: bool = False

    def apply(self, content, data):
        content.extend(bytes(max(0, self.offset - len(content))))
        content[self.offset : self.offset + len(data)] = data

    def settle(self, content):
        self.apply(content, bytes(len(self.data)) if self.is_dropped else self.data)

    def tear(self, content, random):
        cut = random.randint(0, len(self.data))
        head, rest = self.data[:cut], len(self.data) - cut
        outcomes = [self.data, head, head + bytes(rest), random.randbytes(cut) + self.data[cut:]]
        self.apply(content, random.choice(outcomes))


@dataclass
class Truncation:
    size: int

    def settle(self, content):
        del content[self.size :]

    def tear(self, content, random):
        self.settle(content)


@dataclass
class File:
    durable: bytearray = field(default_factory=bytearray)
    pending: list = field(default_factory=list)

    def sync(self):
        for change in self.pending:
            change.settle(self.durable)
        self.pending.clear()

    def restore(self, path, random, survival):
        content = self.durable.copy()
        for change in self.pending:
            if random.random() < survival:
                change.tear(content, random)
        path.write_bytes(content)


@dataclass
class Directory:
    """Each pending change maps names to a node or None. It survives whole or not at all."""

    durable: dict = field(default_factory=dict)
    pending: list = field(default_factory=list)

    def after(self, changes):
        entries = self.durable.copy()
        for change in changes:
            entries |= change
        return {name: node for name, node in entries.items() if node is not None}

    def sync(self):
        self.durable, self.pending = self.after(self.pending), []

    def restore(self, path, random, survival):
        path.mkdir()
        survivors = [change for change in self.pending if random.random() < survival]
        for name, node in self.after(survivors).items():
            node.restore(path / name, random, survival)


def _load(path):
    if path.is_dir():
        return Directory({child.name: _load(child) for child in sorted(path.iterdir())})
    return File(bytearray(path.read_bytes()))


class Disk:
    """Tracks everything below `root`, which starts out durable."""

    def __init__(self, root):
        self.root = root
        self.operations = []
        self.has_failed = False
        self._tree = _load(root)
        self._open = {}
        self.repair()

    def __getattr__(self, name):
        return getattr(os, name)

    @contextmanager
    def mounted(self):
        with patch.object(local, "os", self), patch.object(locks, "os", self):
            yield self

    def fail(self, number, *, for_good, code=errno.EIO):
        """Fail that operation, counted from now. Failing for good leaves what a kill would."""
        first = len(self.operations) + number
        self._failing = range(first, 1 << 60 if for_good else first + 1)
        self._code, self.has_failed = code, False

    def repair(self):
        self._failing = range(0)

    def cut_power(self, random, survival=0.5):
        """Keep each change that was not synced with that probability, and maybe only in part."""
        shutil.rmtree(self.root)
        self._tree.restore(self.root, random, survival)
        self._tree = _load(self.root)
        self.repair()

    @contextmanager
    def after_power_cut(self, random, survival):
        """A copy of what `cut_power` could leave."""
        copy = self.root.with_name(f"{self.root.name}-cut")
        self._tree.restore(copy, random, survival)
        yield copy
        shutil.rmtree(copy)

    def _begin(self, kind):
        self.operations.append(kind)
        if len(self.operations) - 1 in self._failing:
            self.has_failed = True
            raise OSError(self._code, os.strerror(self._code))

    def _find(self, path):
        if not f"{path}/".startswith(f"{self.root}/"):
            return Directory()
        node = self._tree
        for name in path.removeprefix(str(self.root)).split("/")[1:]:
            node = node.after(node.pending)[name]
        return node

    def _link(self, path, node):
        parent, name = os.path.split(path)
        self._find(parent).pending.append({name: node})

    def open(self, path, flags, mode=0o777):
        is_new = flags & os.O_CREAT and not os.path.exists(path)
        if is_new:
            self._begin("create")
        descriptor = os.open(path, flags, mode)
        if is_new:
            self._link(path, File())
        self._open[descriptor] = self._find(path)
        return descriptor

    def write(self, descriptor, data):
        try:
            self._begin("write")
        except OSError:
            if self._failing[0] == len(self.operations) - 1:
                self._write(descriptor, data[: len(data) // 2])
            raise
        return self._write(descriptor, data)

    def _write(self, descriptor, data):
        self._open[descriptor].pending.append(Write(os.fstat(descriptor).st_size, bytes(data)))
        return os.write(descriptor, data)

    def ftruncate(self, descriptor, size):
        if size != os.fstat(descriptor).st_size:
            self._begin("truncate")
            os.ftruncate(descriptor, size)
            self._open[descriptor].pending.append(Truncation(size))

    def fsync(self, descriptor):
        node = self._open[descriptor]
        try:
            self._begin("sync")
        except OSError:
            if isinstance(node, File):
                for change in node.pending:
                    change.is_dropped = True
            raise
        node.sync()

    def replace(self, source, target):
        self._begin("rename")
        parent, name = os.path.split(target)
        assert os.path.dirname(source) == parent
        change = {os.path.basename(source): None, name: self._find(source)}
        os.replace(source, target)
        self._find(parent).pending.append(change)

    def mkdir(self, path):
        self._begin("mkdir")
        os.mkdir(path)
        self._link(path, Directory())

    def unlink(self, path):
        self._begin("remove")
        os.unlink(path)
        self._link(path, None)

    def rmdir(self, path):
        self._begin("remove")
        os.rmdir(path)
        self._link(path, None)
