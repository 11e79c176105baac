"""A rank of a distributed job. It has a module of its own, so that spawn can import it."""

import json
from datetime import timedelta
from itertools import islice

import torch
import torch.distributed as dist

import snapshot
from snapshot.torch import Loader


def train(rank, world_size, folder, options, steps):
    """Take some steps from the saved state, if there is one. Rank 0 then saves its own."""
    job = folder / f"job-{world_size}"
    snap, saved = snapshot.open(folder / "snap"), folder / "state.json"
    early = Loader(snap, 10)
    dist.init_process_group(
        "gloo", f"file://{job}", timedelta(seconds=60), world_size=world_size, rank=rank
    )
    try:
        iter(early)
    except RuntimeError as error:
        refusal = str(error)
    loader = Loader(snap, 10, transform=lambda batch: batch["n"], **options)
    if saved.exists():
        loader.load_state_dict(json.loads(saved.read_text()))
    seen = []
    for numbers in islice(loader, steps):
        dist.all_reduce(torch.ones(1))  # fails if another rank has run out of batches
        seen += numbers.tolist()
    dist.barrier()
    if rank == 0:
        saved.write_text(json.dumps(loader.state_dict()))
    (folder / f"seen-{world_size}-{rank}").write_text(json.dumps([seen, refusal]))
    dist.destroy_process_group()
