"""Conditional commits on a real S3 server, with rivals in processes of their own."""

import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import snapshot
from snapshot._storage import s3_client
from snapshot.errors import UnsupportedError
from tests.with_store.server import HOST, Proxy, connect

RIVAL = """
import sys, snapshot
from snapshot.errors import ConflictError
url, mode, number = sys.argv[1], sys.argv[2], int(sys.argv[3])
try:
    if mode == "edit":
        with snapshot.edit(url) as edit:
            edit.update([0], {"id": [number]})
    else:
        for _ in range(3 if mode == "append" else 1):
            snapshot.write(url, [{"id": number}], mode=mode)
except ConflictError:
    sys.exit(7)
"""
CONFLICT, NUM_RIVALS = 7, 4


@pytest.fixture(autouse=True)
def _new_clients():
    s3_client._client_for.cache_clear()


def is_commit(request):
    return request.method == "PUT" and request.target.endswith("/snapshot.metadata")


def ids(place, **options):
    return snapshot.open(place, **options)[:]["id"].tolist()


def race(proxy, url, mode):
    """The rivals' exit statuses. Their first commits reach the server at the same moment."""
    barrier, turns = threading.Barrier(NUM_RIVALS, timeout=120), iter(range(NUM_RIVALS))

    def hold(request):
        if is_commit(request) and next(turns, None) is not None:
            barrier.wait()

    proxy.spoil = hold
    command = [sys.executable, "-c", RIVAL, url, mode]
    rivals = [subprocess.Popen([*command, str(number)]) for number in range(NUM_RIVALS)]
    return [rival.wait() for rival in rivals]


def test_racing_appends_all_land(proxy, url_of, path):
    url = url_of(path)
    assert race(proxy, url, "append") == [0] * NUM_RIVALS
    assert sorted(ids(url)) == sorted([*range(NUM_RIVALS)] * 3)
    assert [r.num_records for r in snapshot.history(url)] == list(range(1, 3 * NUM_RIVALS + 1))
    assert not snapshot.validate(url).problems


@pytest.mark.parametrize("mode", ["create", "overwrite", "edit"])
def test_any_other_race_has_one_winner(proxy, url_of, path, mode):
    url = url_of(path)
    if mode != "create":
        snapshot.write(url, [{"id": -1}])
    statuses = race(proxy, url, mode)
    assert sorted(statuses) == [0] + [CONFLICT] * (NUM_RIVALS - 1)
    assert ids(url) == [statuses.index(0)]


@pytest.mark.parametrize("fault", ["lose", 409, 503])
def test_a_commit_that_meets_a_fault_counts_once(proxy, s3, path, fault):
    snapshot.write(path, [{"id": 1}], filesystem=s3)
    faults = [fault]
    proxy.spoil = lambda request: faults.pop() if faults and is_commit(request) else None
    snapshot.write(path, [{"id": 2}], mode="append", filesystem=s3)
    assert not faults and ids(path, filesystem=s3) == [1, 2]


def test_edits_tags_and_gc(url_of, path):
    url = url_of(f"{path}/é #1")
    snapshot.write(url, [{"id": n} for n in range(3)])
    snapshot.tag(url, "raw")
    with snapshot.edit(url) as edit:
        edit.add_fields({"twice": [0, 2, 4]})
        edit.delete([1])
    snapshot.gc(url, older_than=timedelta(0))
    assert snapshot.open(url)[:]["twice"].tolist() == [0, 4]
    with snapshot.edit(url) as edit:
        edit.restore("raw")
    snapshot.untag(url, "raw")
    assert snapshot.gc(url, older_than=timedelta(0)).removed
    assert ids(url) == [0, 1, 2] and not snapshot.validate(url).problems


def test_the_environment_cannot_send_a_commit_elsewhere(proxy, s3, path, monkeypatch):
    with Proxy(proxy.upstream_port) as other:
        for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "http_proxy":
            monkeypatch.setenv(name, f"http://{HOST}:{other.server_port}")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
            monkeypatch.setenv(name, "wrong")
        snapshot.write(path, [{"id": 1}], mode="append", filesystem=s3)
        other.shutdown()
    assert not other.requests and any(map(is_commit, proxy.requests))


def test_the_file_system_s_proxy_is_used(proxy):
    s3 = connect(proxy.upstream_port, proxy_options=f"http://{HOST}:{proxy.server_port}")
    proxy.spoil = lambda request: 404
    assert s3_client.client_like(s3).get("bucket/key") == (None, None)
    assert proxy.requests[0].target == f"http://{HOST}:{proxy.upstream_port}/bucket/key"


@pytest.mark.parametrize("obstacle", ["'s3' extra", "conditional write failed"])
def test_without_conditions_only_create_and_overwrite_work(proxy, s3, path, monkeypatch, obstacle):
    if "extra" in obstacle:
        monkeypatch.setitem(sys.modules, "boto3", None)
    else:
        proxy.spoil = lambda request: 501 if ".staged-" in request.target else None
    snapshot.write(path, [{"id": 1}], filesystem=s3)
    snapshot.write(path, [{"id": 2}], mode="overwrite", filesystem=s3)
    with pytest.raises(UnsupportedError, match=obstacle):
        snapshot.write(path, [{"id": 3}], mode="append", filesystem=s3)
    assert ids(path, filesystem=s3) == [2]
