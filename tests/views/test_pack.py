import pickle

import numpy as np
import pytest
import xxhash

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._views import pack, pack_plans
from snapshot.errors import SchemaError
from tests.views.support import stored, watch

SEPARATOR = -1


def documents(lengths):
    """No two items are equal, and none is 0."""
    return np.split(np.arange(1, sum(lengths) + 1, dtype=np.int32), np.cumsum(lengths)[:-1])


def store(path, lengths):
    schema = {"tokens": snapshot.Field("int32", (None,))}
    return stored(path, [{"tokens": tokens} for tokens in documents(lengths)], schema=schema)


def segments_of(view):
    """Each record's segments, once their ids, positions and padding have been checked."""
    found = []
    for record in view:
        ids = record["segment_ids"]
        parts = [record["tokens"][ids == n].tolist() for n in range(1, ids.max() + 1)]
        padding = [0] * (len(ids) - sum(map(len, parts)))
        assert all(parts)
        assert ids.tolist() == [n for n, part in enumerate(parts, 1) for _ in part] + padding
        assert record["positions"].tolist() == [n for p in parts for n in range(len(p))] + padding
        assert record["tokens"][ids == 0].tolist() == padding
        found.append(parts)
    return found


@pytest.mark.parametrize("seed", range(16))
def test_packing_matches_a_loop_over_lists(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(pack, "_MAX_WHOLLY_READ_ITEMS", 12)
    monkeypatch.setattr(pack, "_PIECE_ITEMS", 100)
    monkeypatch.setattr(pack_plans, "_WINDOW_RECORDS", 8)
    rng = np.random.default_rng(seed)
    lengths, length = rng.integers(0, rng.integers(2, 40), 60), int(rng.integers(1, 24))
    separator = SEPARATOR if seed % 2 else None
    texts = [[*tokens.tolist(), *[SEPARATOR] * (seed % 2)] for tokens in documents(lengths)]
    snap = store(tmp_path, lengths)

    expected, room = [], 0
    for text in texts:
        while text:
            if not room:
                expected.append([])
                room = length
            expected[-1].append(text[:room])
            text, room = text[room:], max(room - len(text), 0)
    cut = snap.pack("tokens", length, separator=separator)
    assert segments_of(cut) == (expected[:-1] if room else expected)

    whole = snap.pack("tokens", length, separator=separator, whole=True)
    pieces = [text[n : n + length] for text in texts for n in range(0, len(text), length)]
    assert sorted(part for parts in segments_of(whole) for part in parts) == sorted(pieces)

    for view in filter(len, [cut, whole]):
        picks = rng.integers(len(view), size=9)
        copy = pickle.loads(pickle.dumps(view)).select("positions", "tokens")
        for name, column in copy.take(picks).items():
            np.testing.assert_array_equal(column, view[:][name][picks])


@pytest.mark.parametrize("high", [300, 1000, 2048])
def test_whole_documents_waste_little(tmp_path, high):
    lengths = np.random.default_rng(0).integers(1, high, 3000)
    view = store(tmp_path, lengths).pack("tokens", 2048, whole=True)
    # No two documents over half the length can share a record, however they are fitted.
    fewest = max(lengths.sum() / 2048, (lengths > 1024).sum())
    assert len(view) < 1.01 * fewest


def test_documents_of_a_quarter_to_a_half_come_near_the_best_fit():
    sizes = 513 + np.arange(3000) * 211 % 512
    plan = pack_plans.WholePlan(np.append(0, sizes.cumsum()), 2048)
    # A record takes at most three, and at best the shortest make up such records.
    ends = np.sort(sizes).cumsum()[2::3]
    triples = np.count_nonzero(ends <= 2048 * np.arange(1, len(ends) + 1))
    assert len(plan) < 1.02 * (triples + (len(sizes) - 3 * triples) / 2)
    found = plan.segments(np.arange(len(plan)))
    assert sorted(found.documents) == list(range(len(sizes)))
    assert np.bincount(found.rows, found.sizes).max() <= 2048
    assert xxhash.xxh64_hexdigest(found.documents.astype("<i8")) == "8d87048af35c5225"


def test_the_plans_never_change(tmp_path):
    view = store(tmp_path, [3, 9, 2, 0, 4, 1, 5]).pack("tokens", 6, whole=True)
    assert segments_of(view) == [
        [[1, 2, 3], [10, 11, 12]],
        [[4, 5, 6, 7, 8, 9]],
        [[13, 14], [15, 16, 17, 18]],
        [[19], [20, 21, 22, 23, 24]],
    ]
    sizes = np.arange(60_000) ** 2 % 1009 % 331
    plan = pack_plans.WholePlan(np.append(0, sizes.cumsum()), 256)
    found = plan.segments(np.arange(len(plan)))
    table = np.array([found.rows, found.documents, found.starts, found.sizes], "<i8")
    assert xxhash.xxh64_hexdigest(table) == "20c8cbe542997b25"


def test_only_lengths_are_read_to_plan_and_to_number(tmp_path):
    snap, watched = watch(store(tmp_path, [5, 7, 3]))
    view = snap.pack("tokens", 4)
    assert view.select("positions")[1]["positions"].tolist() == [0, 0, 1, 2]
    assert view.lengths("tokens").tolist() == [4, 4, 4]
    assert watched.num_read == 0


def test_nested_nullable_fixed_and_bare_fields(tmp_path):
    nested = [{"a": {"ids": [1, 2, 3]}}, {"a": None}, {"a": {"ids": None}}, {"a": {"ids": [4]}}]
    view = stored(tmp_path / "nested", nested).pack(("a", "ids"), 4, separator=9)
    assert view[:]["ids"].tolist() == [[1, 2, 3, 9], [9, 9, 4, 9]]
    field = snapshot.Field("uint16", (3,), attrs={"tokenizer": "bytes"})
    view = stored(tmp_path / "bare", [[1, 2, 3], [4, 5, 6]], schema=field).pack((), 2)
    assert view[:]["tokens"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert view.schema["tokens"] == snapshot.Field("uint16", (2,), attrs=field.attrs)


def test_the_preview_shows_packed_records(tmp_path):
    assert "segment_ids" in store(tmp_path, [5, 7, 3]).pack("tokens", 4)._repr_html_()


def test_a_view_without_records(tmp_path):
    snap = store(tmp_path, [0, 0, 3])
    for view in snap.pack("tokens", 4), snap.subset([0, 1]).pack("tokens", 4, whole=True):
        assert list(view) == [] and view[:]["tokens"].shape == (0, 4)
    assert source_of(snap.subset([]).pack("tokens", 4, whole=True)).metadata.num_elements == 0


def test_a_document_that_changes_its_length_is_an_error(tmp_path):
    kept = [3]
    view = store(tmp_path, [5, 7]).map(
        lambda record: record["tokens"][: kept[0]], schema=snapshot.Field("int32", (None,))
    )
    packed, kept[0] = view.pack((), 3), 2
    with pytest.raises(SchemaError, match="record 1: its length has changed"):
        packed[1]


@pytest.mark.parametrize(
    ("field", "length", "options", "error", "message"),
    [
        ("other", 4, {}, KeyError, "there is no field 'other'"),
        ("text", 4, {}, TypeError, "cannot pack field 'text'"),
        ("positions", 4, {}, ValueError, "pack adds a field of that name"),
        ("tokens", 0, {}, ValueError, "length must be from 1"),
        ("tokens", 4.0, {}, TypeError, "length is an integer"),
        ("tokens", 4, {"separator": 256}, ValueError, "separator 256 does not fit"),
        ("tokens", 4, {"separator": 1.5}, ValueError, "separator 1.5 does not fit"),
        ("tokens", 4, {"separator": [1, 2]}, ValueError, "does not fit"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, field, length, options, error, message):
    snap = stored(tmp_path, [{"tokens": np.ones(3, np.uint8), "text": "a", "positions": [1]}])
    with pytest.raises(error, match=message):
        snap.pack(field, length, **options)
