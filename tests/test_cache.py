import multiprocessing
import os
import shutil
import signal
import time
from datetime import timedelta

import pytest

import snapshot
from snapshot._jobs import fingerprint
from snapshot._jobs.cache import list_entries
from snapshot._storage import locate


class Producer:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return range(5)


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/a.txt").write_text("aaa")
    (tmp_path / "in/deep/b.txt").write_text("bbb")
    return tmp_path / "in"


def graph_hash(root, **options):
    with snapshot.cache(root, Producer(), **{"key": "v1"} | options) as snap:
        return snap.metadata.graph_hash


def test_produces_once(tmp_path, inputs):
    produce = Producer()
    for _ in range(3):
        with snapshot.cache(tmp_path / "cache", produce, key="v1", inputs=[inputs]) as snap:
            assert list(snap) == [0, 1, 2, 3, 4]
    assert produce.calls == 1
    (entry,) = list_entries(locate(tmp_path / "cache"))
    assert (entry.key, entry.num_records) == ("v1", 5)
    assert entry.fingerprint == snap.metadata.graph_hash


def test_the_fingerprint_is_the_same_in_every_release(tmp_path, inputs):
    assert (
        graph_hash(tmp_path / "cache", key="v1", inputs=inputs)
        == "be364afc3be507546f8c5a00e542b69f"
    )


def test_key_names_and_contents_count(tmp_path, inputs):
    root = tmp_path / "cache"
    seen = [graph_hash(root, key="v1", inputs=inputs), graph_hash(root, key="v2", inputs=inputs)]
    before = os.stat(inputs / "a.txt")
    (inputs / "a.txt").write_text("AAA")
    os.utime(inputs / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    seen.append(graph_hash(root, key="v1", inputs=inputs))
    (inputs / "a.txt").rename(inputs / "c.txt")
    seen.append(graph_hash(root, key="v1", inputs=inputs))
    assert len(set(seen)) == 4


def test_place_time_and_order_do_not_count(tmp_path, inputs):
    root, moved = tmp_path / "cache", tmp_path / "elsewhere"
    shutil.copytree(inputs, moved, copy_function=shutil.copy)
    assert graph_hash(root, inputs=inputs) == graph_hash(root, inputs=moved)
    ours, theirs = [inputs / "a.txt", inputs / "deep"], [moved / "deep", moved / "a.txt"]
    assert graph_hash(root, inputs=ours) == graph_hash(root, inputs=theirs)


def test_inputs_of_one_name_are_told_apart(tmp_path):
    files = [tmp_path / "train/data", tmp_path / "test/data"]
    seen = set()
    for texts in ["ab", "ba"]:
        for file, text in zip(files, texts, strict=True):
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        seen.add(graph_hash(tmp_path / "cache", inputs=files))
    assert len(seen) == 2


def test_a_cache_inside_its_inputs_is_not_an_input(inputs):
    assert graph_hash(inputs / "cache", inputs=inputs) == graph_hash(
        inputs / "cache", inputs=inputs
    )


def test_only_changed_inputs_are_hashed_again(tmp_path, inputs, monkeypatch):
    hashed, hash_file = [], fingerprint._hash_file
    monkeypatch.setattr(fingerprint, "_hash_file", lambda f: hashed.append(f.name) or hash_file(f))
    graph_hash(tmp_path / "cache", inputs=inputs)
    graph_hash(tmp_path / "cache", inputs=inputs)
    (inputs / "a.txt").write_text("new")
    graph_hash(tmp_path / "cache", inputs=inputs)
    assert hashed == ["a.txt", "deep/b.txt", "a.txt"]


def test_a_missing_input_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        snapshot.cache(tmp_path, Producer(), inputs=tmp_path / "absent.csv")


def test_an_input_edited_meanwhile_publishes_nothing(tmp_path, inputs):
    def produce():
        (inputs / "a.txt").write_text("edited")
        return [1]

    with pytest.raises(snapshot.SnapshotError, match="changed"):
        snapshot.cache(tmp_path / "cache", produce, inputs=inputs)
    assert not list(tmp_path.glob("cache/*/snapshot.metadata"))


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def test_racing_processes_produce_once(tmp_path):
    def produce():
        (tmp_path / f"call-{os.getpid()}").touch()
        time.sleep(0.2)
        return range(3)

    def use():
        assert list(snapshot.cache(tmp_path / "cache", produce, key="v1")) == [0, 1, 2]

    children = [in_child(use) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert len(list(tmp_path.glob("call-*"))) == 1


def test_a_killed_producer_needs_no_clean_up(tmp_path):
    def produce():
        yield from range(100)
        os.kill(os.getpid(), signal.SIGKILL)

    in_child(lambda: snapshot.cache(tmp_path, produce, key="v1", max_batch_bytes=64)).join()
    assert list(snapshot.cache(tmp_path, Producer(), key="v1")) == [0, 1, 2, 3, 4]
    assert len(list(tmp_path.glob("*/*/*.shard"))) == 1


def test_gc_removes_only_entries_that_are_closed_and_old(tmp_path):
    def keys():
        return {entry.key for entry in list_entries(locate(tmp_path))}

    in_use = snapshot.cache(tmp_path, Producer(), key="open")
    closed = graph_hash(tmp_path, key="closed")
    snapshot.gc(tmp_path, older_than=timedelta(hours=1))
    snapshot.gc(tmp_path, older_than=timedelta(0), dry_run=True)
    assert keys() == {"open", "closed"}
    snapshot.gc(tmp_path, older_than=timedelta(0))
    assert keys() == {"open"}
    assert not (tmp_path / closed).exists()
    assert list(in_use) == [0, 1, 2, 3, 4]
    in_use.close()
    snapshot.gc(tmp_path, older_than=timedelta(0))
    assert keys() == set()


def test_each_use_is_recorded(tmp_path):
    name = graph_hash(tmp_path)
    os.utime(tmp_path / f"snapshot.cache/{name}.used", (0, 0))
    graph_hash(tmp_path)
    snapshot.gc(tmp_path, older_than=timedelta(hours=1))
    assert (tmp_path / name).exists()


def test_closing_the_only_view_releases_the_entry(tmp_path):
    with snapshot.cache(tmp_path, Producer(), key="v1").cast({(): "int8"}) as view:
        assert view[4] == 4
    snapshot.gc(tmp_path, older_than=timedelta(0))
    assert not list_entries(locate(tmp_path))


def test_calls_that_could_return_other_data_are_refused(tmp_path):
    graph_hash(tmp_path)
    for options, message in [
        ({}, "key or inputs"),
        ({"inputs": tmp_path}, "root cannot be an input"),
        ({"key": "v1", "schema": snapshot.Field("float32")}, "expected float32"),
        ({"key": "v1", "compresion": "none"}, "compresion"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            snapshot.cache(tmp_path, Producer(), **options)


@pytest.mark.filterwarnings("error")
def test_a_hit_with_other_attrs_warns(tmp_path):
    def attrs_of(key, attrs):
        return snapshot.cache(tmp_path, lambda: [1], key=key, attrs=attrs).attrs

    assert attrs_of("a", {"v": (1,)}) == attrs_of("a", {"v": [1]}) == attrs_of("a", None)
    with pytest.warns(UserWarning, match="change the key"):
        assert attrs_of("a", {"v": 2}) == {"v": [1]}
    assert attrs_of("b", {"v": 2}) == {"v": 2}


@pytest.mark.filterwarnings("error")
def test_a_hit_that_lacks_a_fields_attrs_warns(tmp_path):
    def attrs_of(key, **attrs):
        schema = {"x": snapshot.Field("int64", attrs=attrs)}
        return (
            snapshot.cache(tmp_path, lambda: {"x": [1]}, key=key, schema=schema).schema["x"].attrs
        )

    assert attrs_of("a", unit="m") == attrs_of("a", unit="m") == attrs_of("a") == {"unit": "m"}
    with pytest.warns(UserWarning, match="change the key"):
        assert attrs_of("a", names=["cat"]) == {"unit": "m"}
    assert attrs_of("b", names=["cat"]) == {"names": ["cat"]}
