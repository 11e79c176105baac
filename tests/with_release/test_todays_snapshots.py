"""A release reads a snapshot of today's right or refuses it, and never harms it."""

import shutil
from contextlib import suppress
from datetime import timedelta

import pytest

import snapshot
from snapshot.errors import ExistsError, NotFoundError, SnapshotError, UnsupportedError
from tests.golden import numbered, to_json
from tests.support import assert_same, contents
from tests.with_release import programs
from tests.with_release.features import FEATURES
from tests.with_release.programs import call
from tests.with_release.support import assert_holds, refused, unharmed


@pytest.fixture(scope="module", params=FEATURES)
def feature(request):
    return FEATURES[request.param]


@pytest.fixture(scope="module")
def original(feature, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "data"
    return folder, feature.write(folder)


@pytest.fixture
def records(original, path):
    """Those of the snapshot, which this puts at `path`."""
    folder, records = original
    shutil.copytree(folder, path)
    return records


@pytest.fixture
def is_known(release, feature):
    return release.is_at_least(feature.since)


def test_reading(release, path, records, is_known):
    if not is_known:
        with refused(path):
            release.run(programs.only_open, path)
        with refused(path):
            release.run(programs.only_open, path, allow_unfinalized=True, verify=False)
        return
    assert_same(release.run(programs.read, path), records)
    assert_same(release.run(programs.read_each_way, path), programs.read_each_way(path))
    assert release.run(programs.describe, path) == programs.describe(path)


def test_validate(release, path, records, is_known):
    with unharmed(path):
        report = release.run(call, "validate", path)
    errors = {problem.kind for problem in report.problems if problem.severity == "error"}
    if is_known:
        assert (errors, report.num_records) == (set(), len(records))
    else:
        assert errors == {UnsupportedError}


@pytest.mark.parametrize(
    "lost",
    [None, "snapshot.metadata", "**/*.metadata"],
    ids=["whole", "without_the_metadata", "without_any_copy_of_it"],
)
def test_recover(release, path, records, feature, is_known, lost, tmp_path):
    run = snapshot.open(path).metadata.run_id if is_known else None
    for file in list(path.glob(lost)) if lost else []:
        file.unlink()
    target = tmp_path / "saved"
    with unharmed(path):
        try:
            recovery = release.run(call, "recover", path, target, run=run)
        except SnapshotError:
            assert not is_known or not records, "it must save what it can read"
            return
    saved = programs.read(target)
    if feature.records_in_shards and lost == "**/*.metadata" and not is_known:
        assert_same(saved, feature.records_in_shards)  # as docs/edits.md says under Limits
        assert any("metadata is damaged or missing" in p.message for p in recovery.problems)
    elif is_known or recovery.ok:
        assert_same(saved, records)
    else:
        remaining = map(to_json, records)
        assert all(to_json(record) in remaining for record in saved)


@pytest.mark.parametrize(
    "append", [programs.append, programs.append_under_a_key, programs.append_a_part]
)
def test_append(release, path, records, is_known, append):
    if not is_known:
        with refused(path):
            release.run(append, path, records)
        return
    schema, attrs, _ = programs.describe(path)
    release.run(append, path, records)
    assert_holds(path, records * 2)
    assert programs.describe(path)[:2] == (schema, attrs)


@pytest.mark.parametrize("resume", [False, True])
def test_creating_it_again_changes_nothing(release, path, records, resume):
    before = contents(path)
    with suppress(ExistsError, UnsupportedError):
        release.run(call, "write", path, records, resume=resume)
    assert contents(path) == before


def test_overwrite(release, path, records, is_known):
    if not is_known:
        with refused(path):
            release.run(call, "write", path, numbered(50, 53), mode="overwrite")
        return
    release.run(call, "write", path, numbered(50, 53), mode="overwrite")
    assert_holds(path, numbered(50, 53))


def test_gc(release, path, records, feature, is_known):
    if not is_known:
        with refused(path):
            release.run(call, "gc", path, older_than=timedelta(0))
        return
    garbage = snapshot.gc(path, older_than=timedelta(0), dry_run=True)
    cleanup = release.run(call, "gc", path, older_than=timedelta(0))
    if feature.has_differences:
        assert all("/commit-" in name for name in cleanup.removed)
        for revision in snapshot.history(path):
            assert_same(programs.read(path, revision=revision.number), records[: revision.number])
        with pytest.raises(NotFoundError, match="removed by gc"):
            snapshot.open(path, revision=9)
    else:
        assert cleanup.removed.keys() <= garbage.removed.keys()
    assert_holds(path, records)
