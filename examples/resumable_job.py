"""A job that is killed twice, is simply run again, and still stores each record exactly once."""

import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

import numpy as np

import snapshot

NUM_RECORDS = 1000


def preprocess(number: int) -> dict[str, object]:
    """Stands for slow work. Each record has its own seed, so skipping some changes no other."""
    return {"id": number, "features": np.random.default_rng(number).random(16, np.float32)}


def job(path: Path, dies_at: int | None) -> None:
    with snapshot.Writer(path, resume="features-v1") as writer:
        print(f"  {writer.num_resumed} records are already there", flush=True)
        for number in range(writer.num_resumed, NUM_RECORDS):
            if number == dies_at:
                os.kill(os.getpid(), signal.SIGKILL)
            writer.write(preprocess(number))
            if writer.num_records % 100 == 0:  # optional: it also happens every 30 seconds
                writer.checkpoint()


def main(path: Path) -> None:
    for dies_at in (350, 720):
        print(f"A run that is killed at record {dies_at}:", flush=True)
        process = multiprocessing.get_context("spawn").Process(target=job, args=(path, dies_at))
        process.start()
        process.join()
        with snapshot.open(path, allow_unfinalized=True) as so_far:
            print(f"  {len(so_far)} records survive")

    print("A run that finishes:")
    job(path, None)
    print("One more, which changes nothing:")
    job(path, None)

    snapshot.validate(path).raise_if_invalid()
    with snapshot.open(path) as snap:
        assert snap[:]["id"].tolist() == list(range(NUM_RECORDS))
        print(f"The snapshot has {len(snap)} records, each once and in order.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "features")
