"""Move a folder that `tf.data.Dataset.save` wrote to a native snapshot and to Parquet.

    python examples/migrate_from_tensorflow.py [SAVED_FOLDER OUTPUT_FOLDER]

TensorFlow is not needed. Without arguments, a small folder in its format is made first.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import snapshot


def make_saved_folder(path: Path) -> Path:
    """Stands in for `dataset.save(path, compression="GZIP")`."""
    rng = np.random.default_rng(0)
    records = (
        {
            "image": rng.integers(0, 17, (8, 8), np.uint8),
            "label": n % 10,
            "name": f"digit-{n}".encode(),
        }
        for n in range(1000)
    )
    snapshot.write(path, records, format="tensorflow", compression="gzip")
    return path


def migrate(saved: Path, output: Path) -> None:
    # TensorFlow passes over a lost shard or a cut file, so check before trusting the folder.
    report = snapshot.validate(saved)
    report.raise_if_invalid()
    print(f"{saved}: {report.num_records} records")
    for note in (*report.problems, *(f"not proved: {gap}" for gap in report.unproven)):
        print(f"  {note}")

    # The layout, the codec and the structure are all found in the folder.
    native, parquet = output / "native", output / "data.parquet"
    snapshot.convert(saved, native)
    snapshot.convert(native, parquet)

    with snapshot.open(native) as snap:
        print(snap)
        assert len(snap) == pq.read_metadata(parquet).num_rows == report.num_records
    print(f"{parquet}: {parquet.stat().st_size:,} bytes")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        migrate(Path(sys.argv[1]), Path(sys.argv[2]))
    elif len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as scratch:
            migrate(make_saved_folder(Path(scratch, "saved")), Path(scratch))
    else:
        sys.exit(__doc__)
