"""Attrs survive a copy, and a disagreement warns."""

import pandas as pd
import pyarrow as pa
import pytest

import snapshot

NAMES = {"names": ["cat", "dog"], "mean": float("inf")}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def source(tmp_path):
    def make(name="source", attrs=NAMES):
        snapshot.write(tmp_path / name, {"label": [0, 1], "x": [1, 2]}, attrs=attrs)
        return snapshot.open(tmp_path / name)

    return make


def by_batch(path, snap):
    with snapshot.Writer(path) as writer:
        writer.write_batch(snap)


def by_parts(path, *snaps, **options):
    parts = [snapshot.write_part(path, s, run="r", index=n) for n, s in enumerate(snaps)]
    snapshot.commit(path, [snapshot.Part.from_text(part.to_text()) for part in parts], **options)


def by_build(path, snap):
    snapshot.build(path, lambda _: snap, range(2), num_workers=1)


def by_append(path, snap):
    snapshot.write(path, {"label": [5]})
    snapshot.write(path, snap, mode="append")
    snapshot.write(path, {"label": [6]}, mode="append")


@pytest.mark.parametrize("copy", [snapshot.write, by_batch, by_parts, by_build, by_append])
def test_a_copy_keeps_them(tmp_path, source, copy):
    copy(tmp_path / "copy", source().select("label"))
    assert snapshot.open(tmp_path / "copy").attrs == NAMES


@pytest.mark.parametrize(
    "copy", [snapshot.write, by_batch, lambda path, frame: snapshot.write(path, [frame, frame])]
)
def test_those_of_a_data_frame_are_kept(tmp_path, copy):
    frame = pd.DataFrame({"label": [0, 1]})
    frame.attrs = {"names": ["cat", "dog"]}
    copy(tmp_path, frame)
    assert snapshot.open(tmp_path).attrs == frame.attrs


def test_given_attrs_silence_the_warning_about_a_frames(tmp_path):
    frame = pd.DataFrame({"label": [0]})
    frame.attrs = {"hook": print}
    with pytest.warns(match="pass attrs="):
        snapshot.write(tmp_path / "warned", frame)
    assert snapshot.write(tmp_path / "quiet", frame, attrs={}) == 1


def test_a_cache_keeps_them(tmp_path, source):
    assert snapshot.cache(tmp_path / "cache", source, key="k").attrs == NAMES


def test_an_unfinished_copy_is_recovered_with_them(tmp_path, source):
    writer = snapshot.Writer(tmp_path / "copy")
    writer.write_batch(source())
    writer.abort()
    snapshot.recover(tmp_path / "copy", tmp_path / "saved")
    assert snapshot.open(tmp_path / "saved").attrs == NAMES


@pytest.mark.parametrize("given", [None, {}, {"mine": 1}])
def test_a_rewrite_keeps_them_unless_others_are_given(tmp_path, source, given):
    snapshot.write(tmp_path / "source", source().select("label"), mode="overwrite", attrs=given)
    assert snapshot.open(tmp_path / "source").attrs == (NAMES if given is None else given)


def test_a_format_without_attrs_takes_a_source_that_has_them(tmp_path, source):
    assert snapshot.write(tmp_path / "tf", source(), format="tensorflow") == 2


def test_parts_that_disagree(tmp_path, source):
    snaps = [source(name, NAMES | {"split": name}) for name in ("train", "test", "dev")]
    with pytest.warns(match=r"attrs\['split'\] is 'train' .* 'test'.*pass attrs= to choose"):
        by_parts(tmp_path / "all", *snaps)
    assert snapshot.open(tmp_path / "all").attrs == NAMES
    by_parts(tmp_path / "chosen", *snaps, attrs={"split": "all"})
    assert snapshot.open(tmp_path / "chosen").attrs == {"split": "all"}


@pytest.mark.parametrize("append", [snapshot.write, by_parts])
def test_an_appended_source_that_disagrees(tmp_path, source, append):
    other, _ = source("other", {"names": ["dog", "cat"]}), source()
    with pytest.warns(match="the first stays; pass attrs={}"):
        append(tmp_path / "source", other, mode="append")
    snapshot.write(tmp_path / "source", other, mode="append", attrs={})
    assert snapshot.open(tmp_path / "source").attrs == NAMES


def test_an_append_that_changes_a_value(tmp_path, source):
    columns = source()[:]
    snapshot.write(tmp_path / "source", columns, mode="append", attrs=NAMES | {"new": 1})
    with pytest.warns(match="describes the earlier records too"):
        snapshot.write(tmp_path / "source", columns, mode="append", attrs={"new": 2})
    assert snapshot.open(tmp_path / "source").attrs == NAMES | {"new": 2}


class Stream:
    """Has only Arrow's protocol, and can be opened once."""

    def __init__(self, snap):
        self._readers = [pa.RecordBatchReader.from_stream(snap)]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._readers.pop().__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("copy", [snapshot.write, by_batch, by_parts])
@pytest.mark.parametrize("export", [Stream, lambda snap: snap.to_dataset().scanner(["x"])])
def test_any_arrow_stream_carries_them(tmp_path, source, copy, export):
    copy(tmp_path / "copy", export(source()))
    copied = snapshot.open(tmp_path / "copy")
    assert (copied.attrs, copied[:]["x"].tolist()) == (NAMES, [1, 2])
