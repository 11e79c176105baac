"""A floor counts only if its calls do the whole job."""

import numpy as np
import pytest

import snapshot
from bench import tables, wide
from bench.floor.decoding import read_items
from bench.floor.reading import Reading
from bench.floor.recording import Recorder, replay
from bench.floor.stored import Stored
from bench.floor.writing import Writing
from bench.workloads import embeddings, images, rows


def sequences(scale):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 900, int(60_000 * scale))
    return {"tokens": [rng.zipf(1.5, n).clip(0, 999).astype(np.int32) for n in lengths]}


@pytest.mark.parametrize("compression", ["zstd", "none"])
@pytest.mark.parametrize("make", [rows, images, sequences, embeddings])
def test_floors_decode_the_data_and_write_as_much(tmp_path, make, compression):
    columns, path = make(0.01), tmp_path / "snapshot"
    count = snapshot.write(path, columns, compression=compression)
    floor = Reading(path)
    replay(floor.everything(columns))
    replay(floor.records([count - 1, 0, 7], columns))
    replay(floor.records([7], columns))
    with pytest.raises(tables.WrongResultError, match="the floor decodes"):
        floor.records([0], {name: column[::-1] for name, column in columns.items()})

    Writing(path).write(tmp_path / "bare")
    stored_bytes = sum(len(tensor.stored) for tensor in Stored(path).tensors)
    assert (tmp_path / "bare").stat().st_size == stored_bytes


def test_replaying_one_image_decodes_it_again(tmp_path):
    snapshot.write(tmp_path, columns := images(0.01))
    recorder, (pixels, _) = Recorder(), Reading(tmp_path).spans(7)
    assert pixels.tensor.scheme.delta_stride
    found = read_items(recorder, [pixels])
    found.base.fill(1)
    replay([recorder.finish()])
    assert found.tobytes() == columns["image"][7].tobytes()


def test_a_repeated_snapshot_has_each_record_that_often(tmp_path):
    snapshot.write(tmp_path / "once", {"x": np.arange(3)})
    wide.repeat(tmp_path / "once", tmp_path / "twice", copies=2)
    with snapshot.open(tmp_path / "twice") as snap:
        assert snap[:]["x"].tolist() == [0, 1, 2, 0, 1, 2]
