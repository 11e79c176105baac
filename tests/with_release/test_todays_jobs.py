"""A release meets today's unfinished runs, live writers, parts and caches."""

from contextlib import suppress
from datetime import timedelta

import pytest

import snapshot
from snapshot.errors import LockedError, UnsupportedError
from tests.golden import interrupt, padded
from tests.support import assert_same
from tests.with_release import programs
from tests.with_release.features import SETTINGS
from tests.with_release.programs import call
from tests.with_release.support import assert_holds, refused, unharmed

RECORDS = programs.typical_records()


@pytest.fixture(params=SETTINGS)
def setting(request):
    return SETTINGS[request.param]


@pytest.fixture
def is_known(release, setting):
    return release.is_at_least(setting.since)


def test_reading_an_interrupted_run(release, path, setting, is_known):
    interrupt(path, RECORDS[:200], RECORDS[200:], **setting.options)
    if not is_known:
        with refused(path):
            release.run(programs.only_open, path, allow_unfinalized=True)
        return
    found = release.run(programs.read, path, allow_unfinalized=True)
    assert_same(found, RECORDS[: max(len(found), 200)])


def test_resuming_an_interrupted_run(release, path, setting, is_known):
    interrupt(path, RECORDS[:200], RECORDS[200:250], **setting.options)
    if is_known:
        release.run(call, "write", path, RECORDS, resume=True)
    else:
        with refused(path):
            release.run(call, "write", path, RECORDS, resume=True)
        snapshot.write(path, RECORDS, resume=True, **setting.options)
    assert_holds(path, RECORDS)


def test_a_live_writer_is_left_alone(release, path, setting):
    with snapshot.Writer(path, **setting.options) as writer:
        for record in RECORDS:
            writer.write(record)
        writer.checkpoint()
        with unharmed(path), suppress(UnsupportedError):
            release.run(call, "gc", path, older_than=timedelta(0))
        with unharmed(path), pytest.raises((LockedError, UnsupportedError)):
            release.run(call, "write", path, RECORDS[:1], mode="overwrite")
    assert_holds(path, RECORDS)


def test_committing_parts(release, path, setting, is_known):
    parts = [
        snapshot.write_part(path, share, run="job", index=index, **setting.options)
        for index, share in enumerate([RECORDS[:200], RECORDS[200:]])
    ]
    receipts = [part.to_text() for part in parts]
    with unharmed(path), suppress(UnsupportedError):
        release.run(call, "gc", path)
    if is_known:
        release.run(programs.commit_receipts, path, receipts)
    else:
        with refused(path):
            release.run(programs.commit_receipts, path, receipts)
        snapshot.commit(path, parts)
    assert_holds(path, RECORDS)


def test_sharing_a_cache(release, path, setting, is_known):
    with snapshot.cache(path, lambda: RECORDS, key="v1", **setting.options), unharmed(path):
        assert release.run(call, "gc", path, older_than=timedelta(0)).removed == {}
    if is_known:
        assert_same(release.run(programs.read_cached, path, "v1"), RECORDS)
    else:
        with refused(path):
            release.run(programs.read_cached, path, "v1")
    assert_same(programs.read_cached(path, "v1"), RECORDS)


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy"])
def test_reading_a_tensorflow_folder(release, path, compression):
    programs.write_typical(path, format="tensorflow", compression=compression)
    assert_same(release.run(programs.read, path), programs.read(path))
    assert release.run(call, "validate", path).ok


def test_both_shuffle_blocks_alike(release, path):
    snapshot.write(path, padded(5_001, 5000), compression="none")
    assert_same(release.run(programs.block_order, path), programs.block_order(path))
