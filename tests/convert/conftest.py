import itertools

import pyarrow as pa
import pytest

import snapshot
from snapshot._convert.text import csv_table, decoding


@pytest.fixture
def load(tmp_path):
    """Save text or bytes under a name, convert it, and return the Arrow table that results."""
    numbers = itertools.count()

    def load(content, name="data.csv", **options):
        source, target = tmp_path / name, tmp_path / f"{next(numbers)}.arrow"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            count = snapshot.convert(source, target, **options)
        except BaseException:
            assert not list(tmp_path.glob(f"{target.name}*"))
            raise
        table = pa.ipc.open_file(target).read_all()
        assert len(table) == count
        return table

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few hundred lines of text span many blocks."""
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 61)
    monkeypatch.setattr(csv_table, "_BLOCK_BYTES", 200)
