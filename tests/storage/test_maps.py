"""Mapped local files."""

import mmap
import os
import resource
import sys
from pathlib import Path
from weakref import WeakValueDictionary

import pyarrow as pa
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


def test_a_file_is_cold_from_a_miss_until_a_run_of_hits(advised, monkeypatch):
    file, calls = advised
    monkeypatch.setattr(file, "is_in_memory", lambda offset, size: offset > 0)
    seen = []
    for offset in [1, 0, *[1] * (32 + 16)]:
        file.prefetch(offset, 1)
        seen.append(file.is_cold)
    assert seen == [False, *[True] * (32 + 16), False]
    assert calls == [(0, 1, mmap.MADV_WILLNEED), *[(0, 2, mmap.MADV_WILLNEED)] * 32]


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (0, 0))
    return locate(tmp_path)


def test_files_without_inode_numbers_share_no_map(folder, monkeypatch):
    def unnumbered(look):
        return lambda *place, **options: os.stat_result((look(*place, **options)[0], 0, *[1] * 8))

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", unnumbered(os.stat))
        patch.setattr(os, "fstat", unnumbered(os.fstat))
        files = [folder.open(name, mapped=True) for name in "ab"]
    assert [bytes(file.mapping) for file in files] == [b"a", b"b"]


def test_a_file_that_cannot_be_mapped_is_read(folder, monkeypatch):
    def refuse(path):
        raise OSError("Memory mapping file failed: No such device")

    monkeypatch.setattr(pa, "memory_map", refuse)
    file = folder.open("a", mapped=True)
    assert (file.mapping, file.read(0, 1)) == (None, b"a")


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
class TestLimits:
    def test_maps_take_half_of_the_kernel_s_count(self, folder, monkeypatch):
        monkeypatch.setattr(maps, "_maps", WeakValueDictionary())
        monkeypatch.setattr(maps, "_max_map_count", lambda: 2)
        first, second = (folder.open(name, mapped=True) for name in "ab")
        assert (bytes(first.mapping), second.mapping, second.read(0, 1)) == (b"a", None, b"b")
        del first
        assert folder.open("b", mapped=True).mapping is not None

    @pytest.mark.parametrize(("share_used", "is_mapped"), [(0.4, True), (0.6, False)])
    def test_maps_leave_half_of_the_address_space(self, folder, monkeypatch, share_used, is_mapped):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        monkeypatch.setattr(resource, "getrlimit", lambda kind: (int(used / share_used), -1))
        file = folder.open("a", mapped=True)
        assert (file.mapping is not None, file.read(0, 1)) == (is_mapped, b"a")
