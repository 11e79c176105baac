"""Write a snapshot from separate processes, as the tasks of a Slurm array would.

Each task seals one part and prints its receipt. A last step commits the receipts.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import snapshot

NUM_PARTS = 3
PART_RECORDS = 1000


def task(path: str, index: int) -> None:
    ids = np.arange(index * PART_RECORDS, (index + 1) * PART_RECORDS)
    features = np.random.default_rng(index).random((PART_RECORDS, 16), np.float32)
    part = snapshot.write_part(path, {"id": ids, "features": features}, run="job-1", index=index)
    print(part.to_text())


def main(path: Path) -> None:
    tasks = [
        subprocess.Popen([sys.executable, __file__, path, str(index)], stdout=subprocess.PIPE)
        for index in range(NUM_PARTS)
    ]
    parts = [snapshot.Part.from_text(process.communicate()[0]) for process in tasks]
    print(*parts, sep="\n")

    try:
        snapshot.commit(path, parts[1:], num_parts=NUM_PARTS)
    except ValueError as error:
        print(f"Without the first receipt: {error}")

    snapshot.commit(path, parts, num_parts=NUM_PARTS)
    with snapshot.open(path) as snap:
        print(snap)


if __name__ == "__main__":
    if sys.argv[1:]:
        task(sys.argv[1], int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder) / "train")
