"""What a snapshot tells about a field without reading its values."""

import numpy as np
import pyarrow.compute as pc
import pytest

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._formats.source import Source
from snapshot._model.columns.lengths import has_lengths
from snapshot._model.columns.strings import decode_strings
from snapshot._model.types import leaves
from snapshot.errors import CorruptError
from tests.forge import forge_batch
from tests.generate import record_type
from tests.golden import FOLDER
from tests.support import assert_same


def statistics(path, values, **options):
    snapshot.write(path, [{"x": value} for value in values], **options)
    assert snapshot.validate(path).ok
    source = source_of(snapshot.open(path))
    return source.statistics([("x",)]).fields["x",], source.root.members["x"].item


def test_nulls_and_nans_are_left_out_of_the_bounds(tmp_path):
    found, _ = statistics(tmp_path, [2.5, None, float("nan"), -np.inf, None])
    assert (found.minimum.tolist(), found.maximum.tolist()) == ([-np.inf], [2.5])
    assert (found.null_count.tolist(), found.has_nan.tolist()) == ([2], [True])


def test_unsigned_bounds_do_not_wrap(tmp_path):
    found, _ = statistics(tmp_path, np.array([2**64 - 1, 7], np.uint64))
    assert (found.minimum.tolist(), found.maximum.tolist()) == ([7], [2**64 - 1])


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        (["b", ""], ["", "b"]),
        (["a" * 99, "b" * 99], ["a" * 64, "b" * 63 + "c"]),
        (["a", "€" * 30], ["a", "€" * 20 + "₭"]),
        (["a", "\ud7ff" * 30], ["a", "\ud7ff" * 20 + "\ue000"]),
        (["a", "b" + "\U0010ffff" * 30], ["a", "c"]),
        ([b"a", b"b" + b"\xff" * 99], [b"a", b"c"]),
        ([b"a", b"\xff" * 99], None),
    ],
)
def test_long_strings_get_short_bounds(tmp_path, values, bounds, repeats):
    found, dtype = statistics(tmp_path, values * repeats)
    assert found.has_bounds.tolist() == [bounds is not None]
    if bounds is not None:
        assert decode_strings(found.minimum, dtype) + decode_strings(found.maximum, dtype) == bounds


def test_a_filter_skips_batches_unread(tmp_path):
    ids = np.sort(np.random.default_rng(0).integers(0, 2**62, 4000))
    snapshot.write(tmp_path, {"id": ids}, max_batch_bytes=8000, compression="none")
    (shard,) = tmp_path.glob("*/*.shard")
    shard.write_bytes(shard.read_bytes().replace(ids[500:502].tobytes(), bytes(16)))
    snap = snapshot.open(tmp_path)
    assert snap.filter(pc.field("id") == ids[3500]).indices.tolist() == [3500]
    with pytest.raises(CorruptError):
        snap.filter(pc.field("id") == ids[400])


def test_released_snapshots_have_none():
    source = source_of(snapshot.open(FOLDER / "dtypes"))
    assert source.statistics([path for path, _ in leaves(source.root)]) is None


def test_validate_notices_wrong_statistics(tmp_path):
    snapshot.write(tmp_path, {"x": np.arange(5)})
    forge_batch(tmp_path, lambda batch, _: setattr(batch.statistics[0], "maximum", bytes(8)))
    (problem, *_) = snapshot.validate(tmp_path).problems
    assert "statistics are not those of its values" in problem.message


@pytest.mark.parametrize("seed", range(60))
def test_lengths_from_offsets_are_those_of_the_values(tmp_path, seed):
    _, make = record_type(np.random.default_rng([7, seed]))
    snapshot.write(
        tmp_path, [{"text": "é" * n, "any": make()} for n in range(20)], max_batch_bytes=400
    )
    source = source_of(snapshot.open(tmp_path))
    for path, node in leaves(source.root):
        if has_lengths(node):
            assert_same(source.lengths(path), Source.lengths(source, path))


def test_lengths_read_no_items(tmp_path):
    items = np.arange(1000.0) / 3
    snapshot.write(tmp_path, [items[:400], items[400:]], compression="none")
    (shard,) = tmp_path.glob("*/*.shard")
    shard.write_bytes(shard.read_bytes().replace(items[500:502].tobytes(), bytes(16)))
    assert source_of(snapshot.open(tmp_path)).lengths(()).tolist() == [400, 600]
    assert not snapshot.validate(tmp_path).ok
