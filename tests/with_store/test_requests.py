"""What pyarrow's S3 client really sends, and how it really fails."""

import gc
import io
import itertools
import multiprocessing
import pickle
import threading
import traceback

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot._storage import locate
from snapshot._storage.retries import MAX_ATTEMPTS
from snapshot._storage.stores import Store
from snapshot.errors import CorruptError, NotFoundError, StorageError
from tests.support import assert_same
from tests.with_store.server import connect

MIB = 1 << 20
VECTORS = np.random.default_rng(0).random((8000, 256), np.float32)


@pytest.fixture
def folder(s3, path):
    return locate(path, s3)


@pytest.fixture
def written(folder, proxy):
    """One shard of eight batches, with two buffers each."""
    with snapshot.Writer(folder, max_batch_bytes=MIB) as writer:
        writer.write_batch({"label": np.arange(len(VECTORS)) ** 2, "vector": VECTORS})
    proxy.reset()
    return folder


def test_opening_a_shard_and_a_record(written, proxy):
    snap = snapshot.open(written)
    assert all(request.target.endswith("/snapshot.metadata") for request in proxy.requests)
    assert proxy.methods() == ["HEAD", "GET", "HEAD"]
    snap[0]
    assert proxy.methods() == ["HEAD", "GET", "HEAD", "GET"] + ["GET"] * 2
    assert_same(snap[5000]["vector"], VECTORS[5000])
    assert proxy.methods() == ["GET"] * 2
    assert_same(snap.select("vector").take(range(0, 8000, 20))["vector"], VECTORS[::20])
    assert proxy.methods() == ["GET"]


@pytest.mark.parametrize(
    "read",
    [
        lambda folder: list(snapshot.open(folder, threads=1)),
        lambda folder: snapshot.open(folder, threads=1).take(range(0, 8000, 500)),
        lambda folder: snapshot.validate(folder, threads=1).raise_if_invalid(),
        lambda folder: next(snapshot.open(folder, threads=1).batches(100, shuffle="block")),
        lambda folder: list(snapshot.open(folder, threads=1).batches(500, world_size=2)),
    ],
    ids=["scan", "take", "validate", "block shuffle", "one rank"],
)
def test_several_requests_are_in_flight(written, proxy, read):
    lock, crowded, waiting = threading.Lock(), threading.Event(), []

    def wait_for_company(request):
        with lock:
            waiting.append(request)
            if len(waiting) >= 4:
                crowded.set()
        crowded.wait(0.2)
        with lock:
            waiting.remove(request)

    proxy.spoil = wait_for_company
    read(written)
    assert crowded.is_set()


def spoil_some(proxy, method, fault, times):
    turns = itertools.count()
    proxy.reset()
    proxy.spoil = lambda request: (
        fault if request.method == method and next(turns) < times else None
    )


@pytest.mark.parametrize("fault", [408, 429, 500, 502, 503, 504, "cut"])
def test_passing_faults_are_retried_within_a_bound(folder, proxy, fault):
    folder.publish("file", bytes(range(256)))
    file = folder.open("file")
    spoil_some(proxy, "GET", fault, MAX_ATTEMPTS - 1)
    assert file.read(1, 3) == b"\1\2\3"
    spoil_some(proxy, "GET", fault, 100)
    with pytest.raises(StorageError, match="in 5 attempts"):
        file.read(1, 3)
    assert proxy.methods().count("GET") == MAX_ATTEMPTS


def test_a_refusal_is_not_retried_and_shows_no_secret(url_of, path, proxy):
    secret = "not-the-secret"
    with pytest.raises(StorageError, match=f"^s3://{path}/snapshot.metadata: .*DENIED") as caught:
        snapshot.open(url_of(path, secret))
    assert proxy.methods() == ["HEAD"]
    assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("size", [0, 50, 101, 109])
def test_a_shortened_object_is_an_error(folder, size):
    folder.publish("file", bytes(1000))
    file = folder.open("file")
    folder.publish("file", bytes(size))
    with pytest.raises(CorruptError, match="replaced or cut"):
        file.read(100, 10)


def test_a_removed_object_is_an_error(folder):
    folder.publish("file", bytes(1000))
    file = folder.open("file")
    folder.remove("file")
    with pytest.raises(NotFoundError):
        file.read(100, 10)


@pytest.mark.parametrize("new", [b"new", b"the new", b"the longer new"])
def test_read_sees_one_version(folder, proxy, new):
    def replace_once(request):
        if request.method == "GET":
            proxy.reset()
            folder.publish("file", new)

    folder.publish("file", b"the old")
    proxy.spoil = replace_once
    assert folder.read("file", 100) == new


def test_a_large_upload_survives_a_fault_in_bounded_memory(folder, proxy):
    before, peak, puts = pa.total_allocated_bytes(), [0], itertools.count()

    def watch(request):
        peak.append(pa.total_allocated_bytes() - before)
        return 503 if request.method == "PUT" and next(puts) == 1 else None

    proxy.spoil = watch
    output = folder.create("file")
    for number in range(240):
        output.write(bytes([number]) * MIB)
    output.finish()
    assert 10 * MIB < max(peak) < 120 * MIB
    file = folder.open("file")
    assert file.size == 240 * MIB
    assert file.read(5 * MIB, 20 * MIB) == b"".join(bytes([n]) * MIB for n in range(5, 25))


def test_an_interrupted_upload_never_appears(proxy, folder, path):
    class Interrupted(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise KeyboardInterrupt
            return super().read(size)

    # A collected stream uploads while holding the GIL, which would stall the proxy.
    store = Store(connect(proxy.upstream_port))
    folder.publish("file", b"old")
    with pytest.raises(KeyboardInterrupt):
        store.replace(f"{path}/file", Interrupted(b"the first half"))
    gc.collect()
    assert folder.read("file", 100) == b"old"


def test_a_forked_child_has_connections_of_its_own(written, proxy):
    snap = snapshot.open(written)

    def read():
        assert_same(snap.take(range(0, 8000, 500))["vector"], VECTORS[::500])

    def child():
        read()
        snapshot.write(written.child("inner"), [1])

    read()
    parent_ports = {request.client_port for request in proxy.requests}
    proxy.reset()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert proxy.requests and not parent_ports & {request.client_port for request in proxy.requests}
    read()


def test_a_snapshot_pickles(written):
    copy = pickle.loads(pickle.dumps(snapshot.open(written)))
    assert_same(copy[7]["vector"], VECTORS[7])


def test_a_short_read_fetches_its_batches_in_one_request(written, proxy):
    snap = snapshot.open(written)
    snap[0]
    proxy.reset()
    assert_same(snap[:]["vector"], VECTORS)
    assert proxy.methods() == ["GET"]
