"""`write(..., batched=True)`."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot.errors import SchemaError
from tests.support import assert_same

COLUMNS = {"n": np.arange(10), "text": list("abcdefghij")}


@pytest.fixture
def snap(tmp_path):
    snapshot.write(tmp_path / "in", COLUMNS)
    return snapshot.open(tmp_path / "in")


def test_batches_are_stored_as_their_records(snap, tmp_path):
    assert snapshot.write(tmp_path / "out", snap.batches(4), batched=True) == 10
    assert_same(snapshot.open(tmp_path / "out")[:], COLUMNS)


def test_without_the_option_each_batch_is_still_a_record(snap, tmp_path):
    with pytest.warns(UserWarning, match="pass batched=True") as caught:
        assert snapshot.write(tmp_path / "warned", snap.batches(5)) == 2
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert snapshot.write(tmp_path / "meant", snap.batches(5), batched=False) == 2


def test_a_stream_may_reuse_its_arrays_and_hold_tables(tmp_path):
    def batches():
        values = np.zeros(3, np.int64)
        for number in range(2):
            values[:] = number
            yield {"n": values}
        yield pa.table({"n": [7]})

    snapshot.write(tmp_path, batches(), batched=True)
    assert snapshot.open(tmp_path)[:]["n"].tolist() == [0, 0, 0, 1, 1, 1, 7]


def test_a_job_resumes_within_a_batch(snap, tmp_path):
    with pytest.raises(SchemaError, match="record 3"):
        batches = [snap[:3], {"n": ["x"], "text": ["y"]}]
        snapshot.write(tmp_path / "out", batches, batched=True, resume=True)
    assert snapshot.write(tmp_path / "out", snap.batches(4), batched=True, resume=True) == 10
    assert_same(snapshot.open(tmp_path / "out")[:], COLUMNS)


def test_one_batch_is_not_a_stream(tmp_path):
    with pytest.raises(TypeError, match="an iterable of batches, not dict"):
        snapshot.write(tmp_path / "out", COLUMNS, batched=True)
    assert not (tmp_path / "out").exists()
