"""`add_fields` on the cluster that the caller has connected to."""

import os

import numpy as np
import pytest

import snapshot

pytestmark = pytest.mark.usefixtures("connected")


def test_workers_compute_a_new_field(tmp_path):
    def describe(columns):
        return {"square": columns["id"] ** 2, "process": np.full(len(columns["id"]), os.getpid())}

    snapshot.write(tmp_path, {"id": np.arange(100)})
    with snapshot.edit(tmp_path) as edit:
        edit.delete(range(0, 100, 7))
        edit.add_fields(describe, batch_size=20, engine="ray")
    columns = snapshot.open(tmp_path)[:]
    assert columns["square"].tolist() == [n**2 for n in range(100) if n % 7]
    assert os.getpid() not in columns["process"]
