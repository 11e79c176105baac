import numpy as np
import pytest

import snapshot
from snapshot._convert.formats import npy, numpy_files
from snapshot.errors import CorruptError, SchemaError, UnsupportedError
from tests.support import assert_same

CUBE = np.arange(50 * 3 * 4, dtype="i4").reshape(50, 3, 4)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(numpy_files, "BATCH_BYTES", 200)
    monkeypatch.setattr(npy, "_WINDOW_BYTES", 1000)


def records(source, **options):
    snapshot.convert(source, target := source.with_name("out"), mode="overwrite", **options)
    with snapshot.open(target) as snap:
        return list(snap)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (CUBE, list(CUBE)),
        (CUBE.astype(">i4"), list(CUBE)),
        (np.asfortranarray(CUBE), list(CUBE)),
        (np.zeros((0, 3)), []),
        (np.zeros((2, 0)), [np.zeros(0)] * 2),
        (np.float32(3), [np.float32(3)]),
        (np.array(["é", ""]), ["é", ""]),
        (np.array([[b"a", b"bc"]]), [np.array([b"a", b"bc"], object)]),
        (np.array(["2024-01-02"], "M8[D]"), [np.datetime64("2024-01-02")]),
    ],
)
def test_the_first_axis_counts_records(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert_same(records(tmp_path / "a.npy"), expected)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_structured_array_gives_dicts(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, [2, 3])], [("数", ">i2"), ("v", "f4", (2,))]))
    assert_same(records(tmp_path / "a.npy"), [{"数": np.int16(1), "v": np.array([2, 3], "f4")}])


@pytest.mark.parametrize("skipped_bytes", [0, 1000])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_arrays_of_an_archive_are_fields(tmp_path, monkeypatch, save, skipped_bytes):
    monkeypatch.setattr(npy, "_MIN_SKIPPED_BYTES", skipped_bytes)
    save(tmp_path / "a.npz", x=np.asfortranarray(CUBE), y=np.arange(50))
    expected = [{"x": x, "y": y} for x, y in zip(CUBE, np.arange(50), strict=True)]
    assert_same(records(tmp_path / "a.npz"), expected)


def test_arrays_of_different_lengths_need_columns(tmp_path):
    np.savez(tmp_path / "a.npz", train=np.arange(3), test=np.arange(2))
    with pytest.raises(SchemaError, match="'train' has 3 rows, but 'test' has 2.*columns="):
        records(tmp_path / "a.npz")
    assert records(tmp_path / "a.npz", columns=["test"]) == [{"test": 0}, {"test": 1}]


def test_files_follow_each_other_if_their_types_join(tmp_path):
    np.save(tmp_path / "0.npy", np.ones((1, 2)))
    np.save(tmp_path / "1.npy", np.ones((1, 3)))
    assert_same(records(tmp_path / "*.npy"), [np.ones(2), np.ones(3)])
    np.save(tmp_path / "2.npy", np.ones(1))
    with pytest.raises(SchemaError, match="2.npy: it does not fit"):
        records(tmp_path / "*.npy")


@pytest.mark.parametrize("array", [np.array(["\ud800"]), np.zeros(1, "V2")])
def test_values_that_cannot_be_stored_are_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(snapshot.SnapshotError, match="a.npy: "):
        records(tmp_path / "a.npy")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", trap=np.array([Trap()]), plain=[1])
    for name in ("a.npy", "a.npz"):
        with pytest.raises(UnsupportedError, match="unpickling"):
            records(tmp_path / name)
    assert records(tmp_path / "a.npz", columns=["plain"]) == [{"plain": 1}]
    assert not (tmp_path / "sprung").exists()


def test_arrays_saved_one_after_another_are_not_cut_to_the_first(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, CUBE)
        np.save(file, CUBE)
    with pytest.raises(CorruptError, match="its shape needs 2400"):
        records(tmp_path / "a.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_gives_right_data_or_an_error(tmp_path, save):
    save(source := tmp_path / "a.npz", x=np.arange(3))
    whole = source.read_bytes()
    for offset in range(0, len(whole), 3):
        source.write_bytes(whole[:offset] + bytes([whole[offset] ^ 0x41]) + whole[offset + 1 :])
        try:
            snapshot.convert(source, tmp_path / "out.jsonl", mode="overwrite")
        except snapshot.SnapshotError as error:
            assert error.file == str(source)
        else:
            assert (tmp_path / "out.jsonl").read_text() == '{"x":0}\n{"x":1}\n{"x":2}\n'
