"""Today's code reads, checks, extends and saves whatever a release writes."""

from datetime import timedelta
from functools import partial

import pytest

import snapshot
from tests.golden import interrupt, padded
from tests.support import assert_same
from tests.with_release import programs
from tests.with_release.programs import write_golden, write_random, write_typical
from tests.with_release.support import assert_holds

WRITERS = {
    **{
        name: partial(write_golden, name=name)
        for name in ["dtypes", "structures", "encodings", "evolution", "table", "empty"]
    },
    **{f"random_{seed}": partial(write_random, seed=seed) for seed in range(40)},
    **{
        f"uncompressed_{seed}": partial(write_random, seed=seed, compression="none")
        for seed in range(40, 50)
    },
    "typical": write_typical,
}


@pytest.fixture(params=WRITERS)
def records(request, release, path):
    """Those that the release has written to `path`."""
    return release.run(WRITERS[request.param], path)


def test_reading(release, path, records):
    assert snapshot.validate(path).problems == ()
    assert_same(programs.read(path), records)
    assert_same(programs.read_each_way(path), release.run(programs.read_each_way, path))
    assert programs.describe(path) == release.run(programs.describe, path)


def test_append_and_then_gc(path, records):
    programs.append(path, records)
    snapshot.gc(path, older_than=timedelta(0))
    assert_holds(path, records * 2)


def test_recover_without_the_metadata(path, records, tmp_path):
    (path / "snapshot.metadata").unlink()
    assert snapshot.recover(path, tmp_path / "saved").ok
    assert_holds(tmp_path / "saved", records)


def test_resuming(release, path):
    records = programs.typical_records()
    release.run(interrupt, path, records[:200], records[200:250])
    snapshot.write(path, records, resume=True)
    assert_holds(path, records)


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy"])
def test_reading_a_tensorflow_folder(release, path, compression):
    release.run(write_typical, path, format="tensorflow", compression=compression)
    assert_holds(path, release.run(programs.read, path))


@pytest.mark.parametrize("format", ["snapshot", "tensorflow"])
def test_the_block_order_stays(release, path, format):
    release.run(programs.call, "write", path, padded(5_001, 5000), format=format)
    assert_same(programs.block_order(path), release.run(programs.block_order, path))
