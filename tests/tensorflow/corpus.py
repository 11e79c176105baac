"""Checking a folder that TensorFlow wrote against its `expected.json`.

tests/data/tensorflow/make_corpus.py makes both, and its docstring explains the file.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import snapshot
from snapshot import Ragged, Sparse, errors

DATA = Path(__file__).parents[1] / "data" / "tensorflow"
ARCHIVES = sorted(DATA.glob("corpus-*.tar.gz"))


def to_json(value):
    """A record of ours, the way `expected.json` spells it."""
    if value is None:
        return None
    if isinstance(value, dict):
        return {"dict": {key: to_json(member) for key, member in value.items()}}
    if isinstance(value, Ragged | Sparse):
        return {type(value).__name__.lower(): to_json(vars(value))["dict"]}
    if isinstance(value, tuple):
        return [to_json(member) for member in value]
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype == object:
        strings = [item.hex() for item in array.flat]
        return {"dtype": "string", "shape": list(array.shape), "values_hex": strings}
    return {"dtype": array.dtype.name, "shape": list(array.shape), "hex": array.tobytes().hex()}


def as_read(element, has_spec):
    """Quantized types read as plain integers, and a record without a spec is a flat tuple."""
    element = json.loads(json.dumps(element).replace('"dtype": "q', '"dtype": "'))
    return element if has_spec else _flatten(element)


def _flatten(element):
    if isinstance(element, dict) and "dict" in element:
        element = [member for _, member in sorted(element["dict"].items())]
    if isinstance(element, list):
        return [leaf for member in element for leaf in _flatten(member)]
    return [] if element is None else [element]


def check_case(case):
    info = json.loads((case / "expected.json").read_text())
    expected = [as_read(element, info["has_spec"]) for element in info["elements"]]
    data, options = case / "data", {}
    report = snapshot.validate(data)
    if case.name == "assembled_empty_shard_file":
        assert not report.ok
        with pytest.raises(errors.CorruptError, match=f"the shards hold {len(expected)}"):
            list(snapshot.open(data))
        return
    assert report.ok == info["finalized"], report.problems
    if not info["finalized"]:
        with pytest.raises(errors.UnfinalizedError):
            snapshot.open(data)
        options["allow_unfinalized"] = True
    if case.name in ("snapshot_after_abandoned_run", "snapshot_unfinalized"):
        options["drop_position"] = False  # their first component only looks like a position
    with warnings.catch_warnings(record=True, action="always") as caught:
        snap = snapshot.open(data, **options)
    assert ["drop_position=" in str(w.message) for w in caught] == [True] * info["index_column"]

    if "checkpoint" in case.name or case.name == "save_unfinalized":
        # Their elements were listed file after file.
        in_listed_order = snapshot.open(data, cycle_length=1, **options)
        assert [to_json(record) for record in in_listed_order] == expected
        if not info["order_defined"]:
            snap = in_listed_order
    assert [to_json(record) for record in snap] == expected
    assert len(snap) == report.num_records == len(expected)
    backwards = range(len(snap))[::-1]
    assert [to_json(snap[i]) for i in backwards] == expected[::-1]
    indices = [*backwards, *backwards[:2]]
    fetched = pickle.loads(pickle.dumps(snap)).__getitems__(indices)
    assert [to_json(record) for record in fetched] == [expected[i] for i in indices]
    for cycle_length, order in info["orders"].items():
        other = snapshot.open(data, cycle_length=int(cycle_length), **options)
        assert [to_json(record) for record in other] == [expected[i] for i in order]
