"""The Ray Data source and sink."""

import os
import signal

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import ray
from ray.data.extensions import ArrowTensorArray

import snapshot
import snapshot.ray
from tests.build.support import flip_a_bit, shards_of
from tests.support import assert_same, contents


@pytest.fixture(autouse=True)
def in_order(connected):
    ray.data.DataContext.get_current().execution_options.preserve_order = True


def records(count):
    return [
        {
            "id": n,
            "image": np.full((2, 3), n, np.uint8),
            "tokens": np.arange(n % 4, dtype=np.int32),
            "text": None if n == 5 else f"#{n}",
        }
        for n in range(count)
    ]


def test_ranges_are_read_in_parallel_with_tensors_as_arrays(tmp_path):
    snapshot.write(tmp_path, records(100), max_batch_bytes=500, max_shard_bytes=2000)
    dataset = snapshot.ray.read(tmp_path, num_blocks=3)
    snapshot.write(tmp_path, records(1), mode="append")
    assert dataset.count() == 100
    assert dataset.materialize().num_blocks() == 3
    batch = dataset.take_batch(100)
    assert_same(batch["image"], np.stack([record["image"] for record in records(100)]))
    assert list(batch["text"]) == [record["text"] for record in records(100)]
    assert list(map(list, batch["tokens"])) == [list(record["tokens"]) for record in records(100)]


def test_a_view_is_read(tmp_path):
    snapshot.write(tmp_path, records(100))
    snap = snapshot.open(tmp_path)
    view = snapshot.concat([snap.shuffle(), snap.subset([7])]).map(lambda r: {"id": -r["id"]})
    assert snapshot.ray.read(view, num_blocks=3).take_all() == list(view)
    with pytest.raises(TypeError, match="verify does not apply"):
        snapshot.ray.read(view, verify=False)


def test_other_columns_are_not_read_and_damage_is_an_error(tmp_path):
    snapshot.write(tmp_path, [{"id": 1, "blob": b"payload"}], compression="none")
    [shard] = shards_of(tmp_path)
    flip_a_bit(shard, shard.read_bytes().index(b"payload"))
    assert snapshot.ray.read(tmp_path, columns=["id"]).take_all() == [{"id": 1}]
    with pytest.raises(snapshot.errors.CorruptError):
        snapshot.ray.read(tmp_path).take_all()
    with pytest.raises(KeyError, match="nothing"):
        snapshot.ray.read(tmp_path, columns=["nothing"])


def test_a_copy_through_ray_keeps_order_values_and_types(tmp_path):
    extra = {"half": np.ones(2, ml_dtypes.bfloat16), "pair": (1, 2j)}
    snapshot.write(tmp_path / "a", [record | extra for record in records(100)])
    assert (
        snapshot.ray.write(tmp_path / "b", snapshot.ray.read(tmp_path / "a", num_blocks=4)) == 100
    )
    with snapshot.open(tmp_path / "a") as first, snapshot.open(tmp_path / "b") as second:
        assert second.schema == first.schema
        assert_same(list(second), list(first))
    assert len(shards_of(tmp_path / "b")) == 4


def test_rays_own_tensors_keep_their_shapes(tmp_path):
    def tensors(row):
        n = row["id"]
        return {
            "fixed": np.full((2, 3), n, np.float32),
            "mask": np.array([True, n % 2 == 0]),
            "tokens": np.arange(n, dtype=np.int32),
            "ragged": np.full((n + 1, 5 - n), n, np.int16),
        }

    # In the block of one row, every shape is fixed.
    snapshot.ray.write(tmp_path, ray.data.range(5, override_num_blocks=3).map(tensors))
    assert_same(list(snapshot.open(tmp_path)), [tensors({"id": n}) for n in range(5)])


@pytest.mark.parametrize(
    "tensors",
    [
        [np.ones((1, 2)), np.zeros((2, 1))],
        [np.array(["é", "b\0c"]), np.array(["", "long"])],
        [np.array(["a"]), np.array(["bb", "c"])],
        [np.array([["a"]]), np.array([["bb", "c"]])],
    ],
)
def test_a_block_of_varied_shapes_or_of_text_keeps_its_tensors(tmp_path, tensors):
    dataset = ray.data.range(2, override_num_blocks=1).map(lambda row: {"x": tensors[row["id"]]})
    snapshot.ray.write(tmp_path, dataset)
    assert [row["x"].tolist() for row in snapshot.open(tmp_path)] == [t.tolist() for t in tensors]


def test_a_nested_tensor_is_refused_and_not_flattened(tmp_path):
    tensors = ArrowTensorArray.from_numpy(np.ones((1, 2, 2)))
    table = pa.table({"x": pa.StructArray.from_arrays([tensors], ["inner"])})
    with pytest.raises(snapshot.errors.SchemaError, match=r"field 'x'.* a column of its own"):
        snapshot.ray.write(tmp_path, ray.data.from_arrow(table))


def test_python_objects_are_refused_and_not_stored_as_pickles(tmp_path):
    with pytest.raises(snapshot.errors.SchemaError, match="field 'thing'"):
        snapshot.ray.write(tmp_path, ray.data.range(1).map(lambda row: {"thing": object()}))


def test_frames_append_and_empty_data_sets_work(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "text": ["a", "b"]})
    assert snapshot.ray.write(tmp_path, ray.data.range(4).filter(lambda row: False)) == 0
    assert snapshot.ray.read(tmp_path).take_all() == []
    snapshot.ray.write(tmp_path, ray.data.from_pandas(frame), mode="append", attrs={"a": 1})
    assert snapshot.ray.read(tmp_path).take_all() == frame.to_dict("records")
    assert snapshot.open(tmp_path).attrs == {"a": 1}
    with pytest.raises(snapshot.errors.ExistsError):
        snapshot.ray.write(tmp_path, ray.data.range(1))


def test_tensorflows_folders_are_read(tmp_path):
    snapshot.write(tmp_path, [{"id": n} for n in range(9)], format="tensorflow")
    assert snapshot.ray.read(tmp_path).take_all() == [{"id": n} for n in range(9)]


def test_a_killed_write_task_counts_once(tmp_path):
    def die_once(batch):
        if 25 in batch["id"] and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    dataset = ray.data.range(40, override_num_blocks=4).map_batches(die_once)
    snapshot.ray.write(tmp_path / "out", dataset)
    assert (tmp_path / "died").exists()
    assert_same(snapshot.open(tmp_path / "out")[:], {"id": np.arange(40)})
    assert snapshot.validate(tmp_path / "out").problems == ()


def test_a_failed_pipeline_leaves_the_old_snapshot(tmp_path):
    def fail_late(batch):
        return {"id": batch["id"] + 1 // int(39 not in batch["id"])}

    snapshot.write(tmp_path, records(3))
    before = contents(tmp_path)
    dataset = ray.data.range(40, override_num_blocks=4).map_batches(fail_late)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        snapshot.ray.write(tmp_path, dataset, mode="overwrite")
    assert contents(tmp_path) == before
