"""A file system in memory that records each request, and fails the ones that a test picks."""

import io
import itertools
import threading
from typing import NamedTuple

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSystemHandler, FileType, PyFileSystem

_clock = itertools.count(1)


class Request(NamedTuple):
    verb: str
    key: str
    size: int = 0


class FakeStore(FileSystemHandler):
    """Like S3 it reads whatever is under a key by then. Like a disk it shows partial uploads."""

    def __init__(self):
        self.objects = {}  # each key's contents and time
        self.requests = []
        self.hook = None  # called with each request, before it takes effect

    @property
    def filesystem(self):
        return PyFileSystem(self)

    def put(self, key, data):
        self.objects[key] = bytes(data), next(_clock)

    def get(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key][0]

    def log(self, *request):
        self.requests.append(request := Request(*request))
        if self.hook:
            self.hook(request)

    def seen(self, *verbs):
        """The requests since the last call, or those with these verbs."""
        requests, self.requests = self.requests, []
        return [request for request in requests if request.verb in verbs or not verbs]

    def fail(self, verb, error, times=1):
        """Fail the next requests with this verb."""
        faults = iter([error] * times)

        def hook(request):
            if request.verb == verb and (fault := next(faults, None)):
                raise fault

        self.hook = hook

    def expect_at_once(self, count):
        """Stall the next requests until that many are under way."""
        barrier, turns = threading.Barrier(count, timeout=20), itertools.count()
        self.hook = lambda request: next(turns) < count and barrier.wait()

    def _info(self, key):
        if key in self.objects:
            data, time = self.objects[key]
            return FileInfo(key, FileType.File, size=len(data), mtime_ns=time)
        return FileInfo(key, FileType.Directory if self._names_in(key) else FileType.NotFound)

    def _names_in(self, key):
        below = (other for other in list(self.objects) if other.startswith(f"{key}/"))
        return {other[len(key) + 1 :].partition("/")[0] for other in below}

    def get_file_info(self, paths):
        self.log("stat", *paths)
        return [self._info(key) for key in paths]

    def get_file_info_selector(self, selector):
        self.log("list", key := selector.base_dir)
        return [self._info(f"{key}/{name}") for name in self._names_in(key)]

    def open_input_file(self, path):
        self.log("open", path)
        return pa.PythonFile(_Download(self, path), mode="r")

    def open_output_stream(self, path, metadata):
        self.log("create", path)
        self.put(path, b"")
        return pa.PythonFile(_Upload(self, path), mode="w")

    def move(self, src, dest):
        self.log("move", dest)
        self.objects[dest] = self.objects.pop(src)

    def copy_file(self, src, dest):
        self.log("copy", dest)
        self.put(dest, self.get(src))

    def delete_file(self, path):
        self.log("delete", path)
        self.get(path)
        del self.objects[path]

    def delete_dir(self, path):
        self.log("delete", path)
        self.objects = {k: v for k, v in self.objects.items() if not k.startswith(f"{path}/")}

    def create_dir(self, path, recursive):
        self.log("make", path)

    def get_type_name(self):
        return "fake"

    def normalize_path(self, path):
        return path

    open_input_stream = open_append_stream = None
    delete_dir_contents = delete_root_dir_contents = None


class FakeClient:
    """The conditional requests to a `FakeStore`. A version is the time of an upload."""

    def __init__(self, store):
        self._store = store
        self.ignored = ()  # of "create" and "replace"

    def get(self, key):
        self._store.log("get", key)
        return self._store.objects.get(key, (None, None))

    def put(self, key, data, version):
        self._store.log("put", key)
        is_ignored = ("create" if version is None else "replace") in self.ignored
        if not is_ignored and self._store.objects.get(key, (None, None))[1] != version:
            return None
        self._store.put(key, data)
        version = self._store.objects[key][1]
        self._store.log("reply", key)
        return version

    def delete(self, key):
        self._store.objects.pop(key, None)


class _Download(io.BytesIO):
    def __init__(self, store, key):
        super().__init__(store.get(key))
        self._store, self._key = store, key

    def read(self, size):
        self._store.log("read", self._key, size)
        return self._store.get(self._key)[self.tell() :][:size]


class _Upload(io.RawIOBase):
    def __init__(self, store, key):
        self._store, self._key = store, key

    def writable(self):
        return True

    def write(self, data):
        self._store.log("write", self._key, len(data))
        self._store.put(self._key, self._store.get(self._key) + bytes(data))
        return len(data)
