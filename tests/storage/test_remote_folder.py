"""The requests behind each of a folder's operations, and what faults do to them."""

import errno
import gc
import pickle
import random
import tempfile
import tracemalloc

import pyarrow as pa
import pytest

from snapshot._storage import ranges
from snapshot._storage.ranges import MAX_GAP_BYTES
from snapshot._storage.retries import MAX_ATTEMPTS
from snapshot.errors import CorruptError, LimitError, NotFoundError, StorageError, UnsupportedError

KEY = "bucket/data/file"
DATA = random.Random(0).randbytes(1 << 20)


@pytest.fixture
def file(store, folder):
    store.put(KEY, DATA)
    file = folder.open("file")
    store.seen()
    return file


def test_lists_and_removes(store, folder):
    assert (folder.stat(), folder.entries()) == (None, [])
    folder.publish("b.gz", b"12")
    folder.child("a").publish("inner", b"")
    assert [(e.name, e.is_folder, e.size) for e in folder.entries()] == [
        ("a", True, 0),
        ("b.gz", False, 2),
    ]
    assert store.get("bucket/data/b.gz") == b"12"  # pyarrow would compress it by its name
    assert folder.read("a/inner", 0) == b""
    with pytest.raises(StorageError, match="not empty"):
        folder.remove("a")
    for name in ("a/inner", "a", "b.gz", "never there"):
        folder.remove(name)
    assert not store.objects


def test_missing_and_oversized_files(store, folder):
    with pytest.raises(NotFoundError, match="bucket/data/file"):
        folder.read("file", 10)
    assert len(store.seen()) == 1
    store.put(KEY, DATA)
    with pytest.raises(LimitError):
        folder.read("file", 10)
    assert not store.seen("read")


def test_files_cannot_be_continued(folder):
    with pytest.raises(UnsupportedError):
        folder.reopen("file", 0)
    output = folder.create("file")
    with pytest.raises(UnsupportedError):
        output.sync()
    output.abandon()


def test_pickles(folder, file):
    copy = pickle.loads(pickle.dumps(folder))
    assert (copy.path, copy.read("file", len(DATA))) == (folder.path, DATA)


def test_a_read_is_one_request(store, file):
    data = file.read(1001, 50)
    assert (data, data.readonly) == (DATA[1001:1051], True)
    assert [request.verb for request in store.seen()] == ["read"]
    assert file.read(5, 0) == b""
    with pytest.raises(CorruptError, match="ends at byte"):
        file.read(len(DATA) - 1, 2)
    assert not store.seen()


@pytest.mark.parametrize(("gap", "count"), [(0, 1), (MAX_GAP_BYTES, 1), (MAX_GAP_BYTES + 1, 2)])
def test_near_ranges_share_a_request(store, file, gap, count):
    assert file.read_many([(0, 10), (10 + gap, 10)]) == [DATA[:10], DATA[10 + gap : 20 + gap]]
    verbs = [request.verb for request in store.seen()]
    # A read that runs beside another opens a handle of its own.
    assert verbs.count("read") == count and len(verbs) - count == verbs.count("open") < count


def test_any_ranges_come_back_right_through_bounded_requests(store, file, monkeypatch):
    monkeypatch.setattr(ranges, "MAX_REQUEST_BYTES", 100_000)
    rng = random.Random(1)
    for arrange in [sorted, list] * 10:
        starts = [rng.randrange(len(DATA)) for _ in range(8)]
        wanted = arrange((at, min(len(DATA) - at, int(2 ** rng.uniform(-1, 19)))) for at in starts)
        assert file.read_many(wanted) == [DATA[at : at + size] for at, size in wanted]
    assert 100_000 <= max(request.size for request in store.seen()) < 100_100


def test_held_ranges_cost_nothing_more(store, file):
    with file.holding([(500, 100), (100, 100)]):
        assert len(store.seen()) == 1
        assert file.read_many([(100, 100), (550, 50)]) == [DATA[100:200], DATA[550:600]]
        assert not store.seen()
        assert file.read(150, 51) == DATA[150:201]
        assert len(store.seen()) == 1
    file.read(100, 1)
    assert len(store.seen()) == 1


@pytest.mark.parametrize(
    "fault",
    [
        ConnectionResetError(),
        TimeoutError(),
        OSError(errno.EHOSTUNREACH, "No route to host"),
        OSError("AWS Error SLOW_DOWN during GetObject operation: Please reduce your request rate"),
        OSError("AWS Error UNKNOWN (HTTP status 503) during GetObject operation"),
        OSError("google::cloud::Status(UNAVAILABLE: Retry policy exhausted in Read(): reset)"),
        pa.ArrowCapacityError("google::cloud::Status(RESOURCE_EXHAUSTED: too many requests)"),
        OSError("DownloadTo failed. Azure Error: [ServerBusy] 503 The server is busy."),
        OSError("DownloadTo failed. Azure Error: [] Timeout waiting for socket to read."),
    ],
)
def test_passing_faults_are_retried_within_a_bound(store, file, pauses, fault):
    store.fail("read", fault, times=MAX_ATTEMPTS - 1)
    assert file.read(0, 10) == DATA[:10]
    assert pauses == sorted(pauses) and 1 < sum(pauses) < 4
    store.seen()
    store.fail("read", fault, times=MAX_ATTEMPTS)
    with pytest.raises(StorageError, match=f"{KEY}: cannot read the file in 5 attempts: ."):
        file.read(0, 10)
    assert len(store.seen("read")) == MAX_ATTEMPTS


@pytest.mark.parametrize(
    "fault",
    [
        PermissionError(errno.EACCES, "Permission denied"),
        OSError("AWS Error ACCESS_DENIED during GetObject operation"),
        OSError("AWS Error UNKNOWN (HTTP status 400) during GetObject operation"),
        OSError("google::cloud::Status(PERMISSION_DENIED: Permanent error)"),
        OSError("DownloadTo failed. Azure Error: [AuthorizationFailure] 403 Not authorized."),
        RuntimeError("a client's own error"),
    ],
)
def test_lasting_faults_are_not_retried(store, file, fault):
    store.fail("read", fault)
    with pytest.raises(StorageError) as caught:
        file.read(0, 10)
    assert caught.value.__cause__ is fault
    assert caught.value.errno == getattr(fault, "errno", None)
    assert len(store.seen("read")) == 1


@pytest.mark.parametrize("size", [0, 15, len(DATA) - 1])
def test_a_shortened_object_is_an_error(store, file, size):
    store.put(KEY, DATA[:size])
    with pytest.raises(CorruptError, match="replaced or cut"):
        file.read(max(size - 5, 0), 6)


def test_a_pass_over_a_replaced_object_ends_in_an_error(store, file):
    file.read(0, 100)
    store.put(KEY, DATA[::-1])
    with pytest.raises(CorruptError, match="replaced or cut"):
        file.read(100, len(DATA) - 100)


def test_a_removed_object_is_an_error(store, file):
    del store.objects[KEY]
    with pytest.raises(NotFoundError):
        file.read(0, 1)


@pytest.mark.parametrize("new", [b"new", b"the new", b"the longer new"])
def test_read_sees_one_version(store, folder, new):
    def replace_once(request):
        if request.verb == "read":
            store.hook = None
            store.put(KEY, new)

    store.put(KEY, b"the old")
    store.hook = replace_once
    assert folder.read("file", 100) == new


def test_read_gives_up_on_a_file_that_never_rests(store, folder):
    store.put(KEY, b"1")
    store.hook = lambda request: store.put(KEY, store.get(KEY) + b"1")
    with pytest.raises(StorageError, match="keeps being replaced"):
        folder.read("file", 100)


@pytest.mark.parametrize("start", ["create", "stage"])
def test_an_unfinished_output_never_appears(store, folder, start):
    abandoned, dropped = (getattr(folder, start)("file") for _ in range(2))
    abandoned.write(DATA)
    dropped.write(DATA)
    abandoned.abandon()
    del abandoned, dropped
    gc.collect()
    assert not store.seen()


@pytest.mark.parametrize("verb", ["create", "write", "move"])
@pytest.mark.parametrize("fault", [PermissionError(), KeyboardInterrupt()])
def test_a_failed_publish_leaves_the_old_file(store, folder, verb, fault):
    store.put(KEY, b"old")
    store.fail(verb, fault)
    with pytest.raises((StorageError, KeyboardInterrupt)):
        folder.publish("file", b"new")
    assert (list(store.objects), store.get(KEY)) == ([KEY], b"old")


@pytest.mark.parametrize("verb", ["create", "write", "move"])
def test_an_upload_starts_over_after_a_passing_fault(store, folder, verb):
    store.fail(verb, ConnectionResetError(), times=2)
    output = folder.stage("file")
    output.write(DATA)
    output.write(memoryview(b"end"))
    output.finish()
    assert (list(store.objects), store.get(KEY)) == ([KEY], DATA + b"end")
    assert output.size == len(DATA) + 3


def test_publishes_by_copy_where_nothing_moves(store, folder):
    store.fail("move", NotImplementedError())
    folder.publish("file", b"new")
    assert (list(store.objects), store.get(KEY)) == ([KEY], b"new")


def test_an_output_waits_on_disk(folder):
    output = folder.create("file")
    tracemalloc.start()
    for _ in range(20):
        output.write(bytearray(DATA))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    output.abandon()
    assert peak < 3 * len(DATA)


def test_an_unusable_temporary_folder_is_named(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(StorageError, match="TMPDIR"):
        folder.create("file")
