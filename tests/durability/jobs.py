"""A small job whose every record can be told from any other, and ways to look at its result."""

import hashlib
from dataclasses import dataclass

import snapshot
from snapshot._storage import Lock
from snapshot._storage.local import LocalFolder
from snapshot.errors import NotFoundError, UnfinalizedError

MODES = ["create", "append", "overwrite"]
# A batch for every third record, and a shard for every third batch.
SMALL = {"max_batch_bytes": 260, "max_shard_bytes": 2200, "threads": 1}


def record(number):
    return {"id": number, "digest": hashlib.sha512(b"%d" % number).digest()}


def write(path, numbers, **options):
    snapshot.write(path, map(record, numbers), **SMALL | options)


def read(path, **options):
    """The numbers of the records, all of which must be right; None if there is no snapshot."""
    try:
        opened = snapshot.open(path, threads=1, **options)
    except (NotFoundError, UnfinalizedError):
        return None
    with opened:
        records = list(opened)
    numbers = [int(found["id"]) for found in records]
    assert records == [record(number) for number in numbers]
    return numbers


def interrupt(path, numbers, **options):
    """Leave an unfinished run, with all these records checkpointed. Returns its folder."""
    before = set(run_folders(path))
    writer = snapshot.Writer(path, **SMALL | options)
    for number in numbers:
        writer.write(record(number))
    writer.abort()
    (run,) = set(run_folders(path)) - before
    return run


def run_folders(path):
    return sorted(found for found in path.glob("*") if found.is_dir())


def last_run(path):
    with snapshot.open(path) as opened:
        return path / opened.metadata.run_id


def shards(run):
    return sorted(run.glob("*.shard"))


def flip(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 0x5A
    file.write_bytes(data)


def damage_record(run, number):
    """Flip a byte of that record. Digests do not compress, so they are stored as they are."""
    digest = record(number)["digest"]
    (shard,) = [shard for shard in shards(run) if digest in shard.read_bytes()]
    flip(shard, shard.read_bytes().index(digest))


class Store(LocalFolder):
    """A local folder with the limits of an object store."""

    can_lock = can_reopen = False

    def child(self, name):
        return Store(self.path_of(name))

    def lock(self, name, **options):
        return Lock()


@dataclass
class Job:
    """Remembers what the library has promised it, over any number of runs."""

    mode: str
    numbers: range
    key: str = "job"
    checkpoint_every: int = 5
    num_durable: int = 0
    is_finalized: bool = False

    def run(self, path, stop=None):
        with snapshot.Writer(path, mode=self.mode, resume=self.key, **SMALL) as writer:
            assert self.num_durable <= writer.num_resumed <= len(self.numbers)
            self.num_durable = writer.num_resumed
            for position in range(writer.num_resumed, len(self.numbers)):
                if position == stop:
                    raise InterruptedError
                writer.write(record(self.numbers[position]))
                if writer.num_records % self.checkpoint_every == 0:
                    writer.checkpoint()
                    self.num_durable = writer.num_records
        self.num_durable, self.is_finalized = len(self.numbers), True

    def result(self, old):
        return [*(old or [] if self.mode == "append" else []), *self.numbers]


EDITED = [0, 100, *range(3, 11)]


def edit_job(path):
    """Turns the records 0 to 11 into `EDITED`, with every operation that writes a file."""

    def digests(columns):
        return {"new": [record(number)["digest"] for number in columns["id"]]}

    with snapshot.edit(path, resume="job", **SMALL) as edit:
        edit.delete([1])
        edit.update([1], {"id": [100]})
        edit.drop_fields("digest")
        edit.add_fields(digests, batch_size=4)
        edit.rename_fields({"new": "digest"})
        edit.delete([-1])
