import json
from dataclasses import dataclass

import numpy as np
import pytest

import snapshot
from snapshot._cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"bare {name}"))

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]

    def assert_fails(self, status, words):
        assert self.status == status
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        assert words in line


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, args)))
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def data(tmp_path):
    """A snapshot of 20 labelled images."""
    records = (
        {"image": np.full((8, 8), n, np.uint8), "label": n, "meta": {"name": f"n{n}"}}
        for n in range(20)
    )
    snapshot.write(tmp_path / "data", records, attrs={"split": "train"}, graph_hash="abc")
    return tmp_path / "data"


@pytest.fixture
def flip():
    """Damages one byte of a snapshot's only shard."""

    def flip(path, offset):
        (shard,) = path.glob("*/*.shard")
        content = bytearray(shard.read_bytes())
        content[offset] ^= 1
        shard.write_bytes(content)
        return shard

    return flip
