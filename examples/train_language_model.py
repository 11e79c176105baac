"""Train a tiny language model on packed, mixed text. Kill it on two ranks, and resume on three."""

import os
import pydoc_data.topics
import signal
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.distributed as dist
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException, spawn

import snapshot
import snapshot.torch

END_OF_TEXT, LENGTH = 256, 64
SAVE_EVERY, KILLED_AT = 10, 25


def write_corpus(folder):
    """Python's own manual and some of its code, with a token for each byte."""
    code = Path(sysconfig.get_paths()["stdlib"], "argparse.py").read_text("utf-8")
    for name, text in {"prose": "".join(pydoc_data.topics.topics.values()), "code": code}.items():
        paragraphs = filter(None, text[:60_000].encode().split(b"\n\n"))
        snapshot.write(folder / name, ({"tokens": np.array(list(p))} for p in paragraphs))


def open_rows(folder):
    # Packed first, so that the shares are those of the tokens.
    sources = [snapshot.open(folder / name) for name in ("prose", "code")]
    packed = [source.pack("tokens", LENGTH, separator=END_OF_TEXT) for source in sources]
    return snapshot.mix(packed, [0.7, 0.3])


def loss_of(model, batch):
    tokens, segments = batch["tokens"], batch["segment_ids"]
    is_same_document = segments[:, 1:] == segments[:, :-1]
    logits, targets = model(tokens[:, :-1]), tokens[:, 1:]
    return torch.nn.functional.cross_entropy(logits[is_same_document], targets[is_same_document])


def train(rank, world_size, folder, killed_at):
    torch.set_num_threads(1)
    meeting = f"file://{folder}/meeting-{world_size}"
    dist.init_process_group("gloo", meeting, world_size=world_size, rank=rank)
    loader = snapshot.torch.Loader(open_rows(folder), 8, shuffle=True)
    layers = torch.nn.Embedding(END_OF_TEXT + 1, 32), torch.nn.Linear(32, END_OF_TEXT + 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    parts = {"loader": loader, "model": model, "optimizer": optimizer}

    checkpoint, trained = folder / "checkpoint.pt", torch.zeros((), dtype=torch.int64)
    if checkpoint.exists():
        states, trained = torch.load(checkpoint)
        for name, part in parts.items():
            part.load_state_dict(states[name])

    for step, batch in enumerate(loader, 1):
        optimizer.zero_grad()
        (loss := loss_of(model, batch)).backward()
        optimizer.step()
        # Only to show that the epoch, in the end, had each row once.
        dist.all_reduce(token_sum := batch["tokens"].sum())
        trained += token_sum
        if rank == 0 and step % SAVE_EVERY == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save((states, trained), draft := folder / "draft.pt")
            draft.replace(checkpoint)
            rows = states["loader"]["consumed"]
            print(f"{world_size} ranks, {rows} rows: loss {loss.item():.2f}", flush=True)
        if rank == 0 and step == killed_at:
            os.kill(os.getpid(), signal.SIGKILL)

    assert trained == open_rows(folder)[:]["tokens"].sum()
    dist.destroy_process_group()


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    with TemporaryDirectory() as name:
        write_corpus(folder := Path(name))
        try:
            spawn(train, (2, folder, KILLED_AT), nprocs=2)
        except (ProcessExitedException, ProcessRaisedException):  # whichever rank ends first
            print(f"Killed at step {KILLED_AT}", flush=True)
        assert (folder / "checkpoint.pt").exists()
        spawn(train, (3, folder, None), nprocs=3)
        print("The epoch is over, and no row was skipped or repeated")


if __name__ == "__main__":
    main()
