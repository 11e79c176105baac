"""`format="huggingface"`, as `datasets.load_dataset` sees it."""

import datetime
import decimal
import io

import datasets
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from datasets import Array2D, Array3D, ClassLabel, List, Value
from PIL import Image

import snapshot
from snapshot import Field, Schema


@pytest.fixture
def export(tmp_path):
    def export(records, schema=None, **options):
        snapshot.write(tmp_path / "source", records, schema=schema and Schema(schema))
        snapshot.convert(tmp_path / "source", tmp_path / "out", format="huggingface", **options)
        return datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")["train"]

    return export


def png(shade):
    Image.new("L", (3, 2), shade).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_shapes_class_names_and_images(export):
    names = {"names": ["cat", "dog"]}
    schema = {
        "label": Field("uint8", attrs=names),
        "tags": Field("int64", (None,), attrs=names),
        "embedding": Field("float32", (4,)),
        "pixels": Field("uint8", (2, 3, 1)),
        "frames": Field("float32", (None, 2)),
        "image": Field("bytes", nullable=True),
        "box": {"corners": Field("int32", (2, 2)), "name": Field("text")},
    }
    records = [
        {
            "label": row % 2,
            "tags": [1] * row,
            "embedding": [row] * 4,
            "pixels": np.full((2, 3, 1), row, np.uint8),
            "frames": np.full((row, 2), row, np.float32),
            "image": png(row) if row else None,
            "box": {"corners": [[row, 1], [2, 3]], "name": str(row)},
        }
        for row in range(5)
    ]
    dataset = export(records, schema, max_shard_bytes=300)
    assert dataset.features == {
        "label": ClassLabel(names=["cat", "dog"]),
        "tags": List(ClassLabel(names=["cat", "dog"])),
        "embedding": List(Value("float32"), 4),
        "pixels": Array3D((2, 3, 1), "uint8"),
        "frames": Array2D((None, 2), "float32"),
        "image": datasets.Image(),
        "box": {"corners": Array2D((2, 2), "int32"), "name": Value("string")},
    }
    for row, (found, record) in enumerate(zip(dataset, records, strict=True)):
        image = found.pop("image")
        assert np.asarray(image).tolist() == ([[row] * 3] * 2 if row else None)
        assert found == {name: np.asarray(record[name]).tolist() for name in found}


def test_every_other_kind_of_field_loads(export):
    noon = datetime.datetime(2024, 1, 31, 12, tzinfo=datetime.UTC)
    plain = {
        "price": decimal.Decimal("1.50"),
        "at": noon,
        "day": noon.date(),
        "span": datetime.timedelta(1),
        "ok": True,
        "raw": b"\0",
        "words": ["a", "b"],
        "objects": [{"id": 1}],
        "nothing": None,
    }
    tensors = {
        "brain": np.ones((2, 2), ml_dtypes.bfloat16),
        "half": np.ones(2, np.float16),
        "deep": np.ones((1,) * 6, np.int8),
        "texts": np.array([["a"], ["b"]]),
    }
    records = [
        plain | tensors | {"photo": np.ones((size, size, 3), np.uint8), "rows": ragged}
        for size, ragged in [(n, snapshot.Ragged(np.arange(n), [[0, 0, n]])) for n in (1, 2)]
    ]
    first, second, blank = export([*records, dict.fromkeys(records[0])])
    expected = plain | {name: tensor.tolist() for name, tensor in tensors.items()}
    assert first == expected | {"photo": [[[1, 1, 1]]], "rows": [[], [0]]}
    assert np.shape(second["photo"]) == (2, 2, 3)
    assert blank == dict.fromkeys(first)


def test_arrow_types_that_datasets_lacks(export):
    table = pa.table(
        {
            "kind": pa.array(["a"]).dictionary_encode(),
            "id": pa.array([b"0" * 16], pa.uuid()),
            "pairs": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            "image": [{"bytes": png(7), "path": "a.png"}],
        }
    )
    (record,) = export(table)
    assert record.pop("image").size == (3, 2)
    assert record == {"kind": "a", "id": b"0" * 16, "pairs": [{"key": "k", "value": 1}]}
