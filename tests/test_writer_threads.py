"""A writer on several threads: its own, and those of its callers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import snapshot
from snapshot._formats.native.write import packing
from tests.examples import run_python


@pytest.mark.parametrize("shape", [(8, 1 << 22), (1, 1 << 25)])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_no_more_threads_compress_than_were_asked_for(tmp_path, monkeypatch, threads, shape):
    pack, underway, counts = packing._pack_run, set(), []

    def slow_pack(*arguments):
        underway.add(threading.get_ident())
        time.sleep(0.02)
        counts.append(len(underway))
        underway.remove(threading.get_ident())
        return pack(*arguments)

    monkeypatch.setattr(packing, "_pack_run", slow_pack)
    x = np.tile(np.arange(256, dtype=np.uint8), 1 << 17).reshape(shape)
    snapshot.write(tmp_path, {"x": x}, threads=threads, max_batch_bytes=1 << 22)
    assert len(counts) >= 8
    assert max(counts) <= threads


def test_threads_may_share_a_writer(tmp_path):
    with snapshot.Writer(tmp_path, max_batch_bytes=50_000) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: writer.write(np.full(1000, n)), range(1000)))
    assert snapshot.validate(tmp_path).ok
    assert sorted(snapshot.open(tmp_path)[:][:, -1]) == list(range(1000))


def test_writing_after_the_main_thread_has_ended(tmp_path):
    run_python(
        "-c", "import atexit, snapshot; atexit.register(snapshot.write, 's', [7])", cwd=tmp_path
    )
    assert list(snapshot.open(tmp_path / "s")) == [7]
