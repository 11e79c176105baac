"""Mapped local files."""

import mmap

import pytest

from snapshot._storage import locate, maps

WINDOW = 128 << 10


@pytest.fixture
def advised(tmp_path, monkeypatch):
    """A mapped file, and the `(offset, size, advice)` of each call about it."""
    (tmp_path / "file").write_bytes(bytes(3 * WINDOW))
    file, calls, madvise = locate(tmp_path).open("file", mapped=True), [], maps._madvise

    def record(address, size, advice):
        assert madvise(address, size, advice) == 0
        calls.append((address - file.mapping.ctypes.data, size, advice))

    monkeypatch.setattr(maps, "_madvise", record)
    return file, calls


def test_reading_by_ranges_turns_off_the_kernels_read_ahead(advised):
    file, calls = advised
    file.read(0, 1)
    file.read(1, 1)
    assert calls == [(0, file.size, mmap.MADV_RANDOM)]


def test_a_long_range_is_asked_for_in_aligned_windows(advised):
    file, calls = advised
    with file.holding([(mmap.PAGESIZE + 1, WINDOW)]):
        assert calls == [
            (mmap.PAGESIZE, WINDOW, mmap.MADV_WILLNEED),
            (mmap.PAGESIZE + WINDOW, 1, mmap.MADV_WILLNEED),
        ]


def test_a_hint_never_reaches_outside_the_file(advised):
    file, calls = advised
    file.will_read([(-5, 10), (7, 0), (file.size + 1, 9), (2 * WINDOW, 1 << 60)])
    assert calls == [(2 * WINDOW, WINDOW, mmap.MADV_WILLNEED)]
