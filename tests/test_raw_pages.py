"""An intact raw page passes its check, wherever it ends and whatever other reads do meanwhile."""

import numpy as np

import snapshot
from snapshot._formats.native.read import run


def test_a_last_page_that_is_one_byte_short(tmp_path):
    column = np.resize(np.arange(251, dtype=np.uint8), 2 * 4096 - 1)
    snapshot.write(tmp_path, {"x": column}, compression="none")
    assert snapshot.open(tmp_path)[-1]["x"] == column[-1]


def test_the_table_may_grow_while_a_page_is_verified(tmp_path, monkeypatch):
    column = np.arange(1, 2_001)
    columns = {f"f{n}": column * n for n in range(4)}
    snapshot.write(tmp_path, columns, compression="none", max_batch_bytes=1 << 10)
    snap, verify_page, interruptions = snapshot.open(tmp_path), run.verify_page, []

    def interrupted(*arguments):
        if not interruptions:  # load the other batches, as another thread might
            interruptions.append(snap.take(np.arange(200, 2_000, 10)))
        verify_page(*arguments)

    monkeypatch.setattr(run, "verify_page", interrupted)
    assert snap[100]["f3"] == 303
    assert len(interruptions) == 1


def test_reading_an_eighth_of_a_tensors_pages_verifies_the_rest(tmp_path, monkeypatch):
    snapshot.write(tmp_path, {"x": np.arange(64 * 512)}, compression="none")
    snap, sizes, checksum = snapshot.open(tmp_path), [], run.checksum
    monkeypatch.setattr(run, "checksum", lambda data: sizes.append(len(data)) or checksum(data))
    assert [snap[page * 512]["x"] for page in range(64)] == list(range(0, 64 * 512, 512))
    assert sizes == [4096] * 8 + [64 * 4096]
