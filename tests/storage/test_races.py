"""Writers that race in a store with conditional writes. A rival acts at a chosen request."""

from datetime import timedelta

import pytest

import snapshot
from snapshot._formats.native.folder import races
from snapshot._storage import swaps
from snapshot.errors import (
    ConflictError,
    ExistsError,
    LockedError,
    StorageError,
    UnsupportedError,
)
from tests.storage.fake_store import FakeClient

METADATA = "bucket/data/snapshot.metadata"


@pytest.fixture(autouse=True)
def client(store, monkeypatch):
    client = FakeClient(store)
    monkeypatch.setattr(swaps, "client_like", lambda filesystem: client)
    monkeypatch.setattr(races, "sleep", lambda seconds: None)
    return client


def write(folder, ids, mode="create", **options):
    snapshot.write(folder, [{"id": n} for n in ids], mode=mode, **options)


def delete(folder, index):
    with snapshot.edit(folder) as edit:
        edit.delete([index])


def restore(folder, revision):
    with snapshot.edit(folder) as edit:
        edit.restore(revision)


def gc(folder):
    return snapshot.gc(folder, older_than=timedelta(0))


def ids(folder, **options):
    return snapshot.open(folder, **options)[:]["id"].tolist()


def at(store, verb, rival, *, key=METADATA, then=None):
    """Run `rival` at the next such request, which then fails if `then` is an error."""

    def hook(request):
        if request.verb == verb and request.key.endswith(key):
            store.hook = None
            rival()
            if then:
                raise then

    store.hook = hook


# Each with the records that it makes of [1, 2].
CHANGES = {
    "append": (lambda folder: write(folder, [3], "append"), [1, 2, 3]),
    "overwrite": (lambda folder: write(folder, [4], "overwrite"), [4]),
    "edit": (lambda folder: delete(folder, 0), [2]),
}


@pytest.mark.parametrize("moment", ["get", "put"])
@pytest.mark.parametrize("winner", CHANGES)
@pytest.mark.parametrize("loser", CHANGES)
def test_two_appends_both_land_and_any_other_loser_is_told(store, folder, moment, winner, loser):
    write(folder, [1, 2])
    win, expected = CHANGES[winner]
    at(store, moment, lambda: win(folder))
    if winner == loser == "append":
        write(folder, [9], "append")
        expected = [*expected, 9]
    else:
        with pytest.raises(ConflictError, match="nothing was committed"):
            CHANGES[loser][0](folder)
    assert ids(folder, revision=1) == [1, 2]
    gc(folder)
    assert ids(folder) == expected
    assert snapshot.validate(folder).ok


def test_an_overwrite_loses_to_a_commit_made_while_it_wrote_and_can_be_recovered(folder, tmp_path):
    write(folder, [1])
    with pytest.raises(ConflictError), snapshot.Writer(folder, mode="overwrite") as writer:
        writer.write({"id": 7})
        write(folder, [2], "append")
    gc(folder)
    assert ids(folder) == [1, 2]
    (run,) = snapshot.recover(folder, tmp_path / "winner").other_runs
    snapshot.recover(folder, tmp_path / "loser", run=run)
    assert ids(tmp_path / "loser") == [7]


@pytest.mark.parametrize("mode", ["create", "overwrite"])
def test_of_two_first_commits_one_loses(store, folder, mode):
    at(store, "put", lambda: write(folder, [1]))
    with pytest.raises(ConflictError) as lost:
        write(folder, [2], mode)
    assert isinstance(lost.value, ExistsError) == (mode == "create")
    assert ids(folder) == [1]


def test_damaged_metadata_can_be_overwritten(store, folder):
    write(folder, [1])
    store.put(METADATA, store.get(METADATA)[:-1])
    write(folder, [2], "overwrite")
    assert ids(folder) == [2]


@pytest.mark.parametrize("fault", [TimeoutError(), PermissionError()], ids=["passing", "lasting"])
@pytest.mark.parametrize("follower", [None, "tag", *CHANGES])
def test_a_commit_whose_reply_is_lost_counts_once(store, folder, follower, fault):
    write(folder, [1])
    followers = CHANGES | {"tag": (lambda folder: snapshot.tag(folder, "v"), [1, 2])}
    follow, expected = followers.get(follower, (lambda folder: None, [1, 2]))
    at(store, "reply", lambda: follow(folder), then=fault)
    write(folder, [2], "append")
    assert ids(folder) == expected
    assert len(snapshot.history(folder)) == 2 + (follower in CHANGES)


def test_a_commit_that_cannot_be_sent_says_that_its_outcome_is_open(store, folder):
    write(folder, [1])
    store.fail("put", TimeoutError(), times=5)
    with pytest.raises(StorageError, match="may still take effect"):
        write(folder, [2], "append", resume="job")
    for _ in range(2):
        write(folder, [2], "append", resume="job")
    assert ids(folder) == [1, 2]


def test_one_job_run_twice_at_once_is_appended_once(store, folder):
    write(folder, [1])
    at(store, "put", lambda: write(folder, [2], "append", resume="job"))
    with pytest.raises(ConflictError, match="same job"):
        write(folder, [2], "append", resume="job")
    assert ids(folder) == [1, 2]


def test_parts_committed_twice_at_once_are_appended_once(store, folder):
    write(folder, [1])
    parts = [snapshot.write_part(folder, [{"id": 2}], run="job", index=0)]
    at(store, "put", lambda: snapshot.commit(folder, parts, mode="append"))
    snapshot.commit(folder, parts, mode="append")
    assert ids(folder) == [1, 2]


def test_an_edit_cannot_spoil_the_deletions_of_a_rival_in_its_run(folder):
    write(folder, [1, 2])
    with pytest.raises(ConflictError), snapshot.edit(folder, resume=True) as slow:
        slow.add_fields(lambda columns: {"twice": 2 * columns["id"]})
        slow.delete([0])
        with snapshot.edit(folder, resume=True) as quick:
            quick.delete([1])
    assert ids(folder) == [1]


def test_tags_and_commits_keep_each_other(store, folder):
    write(folder, [1])
    at(store, "put", lambda: write(folder, [2], "append"))
    assert snapshot.tag(folder, "first") == 1
    at(store, "put", lambda: snapshot.tag(folder, "second"))
    delete(folder, 0)
    assert [ids(folder, revision=r) for r in ("first", "second", None)] == [[1], [1, 2], [2]]
    at(store, "reply", lambda: write(folder, [3], "append"), then=TimeoutError())
    snapshot.untag(folder, "first")
    at(store, "put", lambda: snapshot.tag(folder, "best", 1))
    with pytest.raises(ConflictError, match="'best'"):
        snapshot.tag(folder, "best", 2)
    assert [list(r.tags) for r in snapshot.history(folder)] == [["best"], ["second"], [], []]


KEEPERS = [lambda folder: restore(folder, 1), lambda folder: snapshot.tag(folder, "v", 1)]


@pytest.mark.parametrize("keep", KEEPERS)
def test_gc_spares_a_revision_that_is_being_restored_or_tagged(store, folder, keep):
    write(folder, [1])
    write(folder, [2], "overwrite")
    at(store, "put", lambda: gc(folder))
    keep(folder)
    assert ids(folder, revision=1) == [1]
    assert not [key for key in store.objects if ".lock" in key]


@pytest.mark.parametrize("keep", KEEPERS)
def test_a_revision_that_gc_is_removing_cannot_be_restored_or_tagged(store, folder, keep):
    def try_to_keep():
        with pytest.raises(LockedError, match="gc is at work"):
            keep(folder)

    write(folder, [1])
    write(folder, [2], "overwrite")
    at(store, "delete", try_to_keep, key=".shard")
    assert gc(folder).removed and store.hook is None
    assert ids(folder) == [2]


def test_the_note_of_a_killed_gc_expires(store, folder):
    write(folder, [1])
    note = "bucket/data/history.lock-gc-00"
    store.objects[note] = b"", -25 * 3600 * 10**9
    snapshot.tag(folder, "v")
    assert note not in store.objects


@pytest.mark.parametrize("change", CHANGES)
def test_gc_spares_a_writer_that_is_about_to_commit(store, folder, change):
    write(folder, [1, 2])
    at(store, "put", lambda: gc(folder))
    CHANGES[change][0](folder)
    assert ids(folder) == CHANGES[change][1]


@pytest.mark.parametrize("ignored", ["create", "replace"])
def test_a_store_that_ignores_a_condition_is_found_out_at_no_risk(store, folder, client, ignored):
    client.ignored = [ignored]
    write(folder, [1, 2])
    before = dict(store.objects)
    for change in CHANGES["append"][0], CHANGES["edit"][0], KEEPERS[1]:
        with pytest.raises(UnsupportedError, match="ignores the condition"):
            change(folder)
    assert store.objects == before
    assert METADATA not in {request.key for request in store.seen("put")}


def test_an_outage_is_not_taken_for_a_store_without_conditions(store, folder):
    store.fail("put", TimeoutError(), times=5)
    with pytest.raises(StorageError, match="try out a conditional write"):
        write(folder, [1])
    assert METADATA not in store.objects
