"""`snapshot.torch`."""

import io
import json
import multiprocessing
import random
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import snapshot
from snapshot._api.read import shuffle as orders
from snapshot.errors import CorruptError, FunctionError
from snapshot.torch import Loader, collate
from tests.examples import code_in, run_python
from tests.support import assert_same
from tests.with_frameworks import loader_ranks

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

COUNT = 301
SHUFFLES = [False, True, "block", "stream"]
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "bfloat16", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
]


def stored(path, records, **options):
    snapshot.write(path, records, **options)
    return snapshot.open(path)


@pytest.fixture
def snap(tmp_path):
    tokens = [np.full(n % 7 + 1, n) for n in range(COUNT)]
    return stored(tmp_path / "snap", {"n": np.arange(COUNT), "tokens": tokens})


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def bits(tensor):
    return tensor.contiguous().view(torch.uint8).tolist()


@pytest.mark.parametrize(
    ("method", "shuffle"), [("fork", True), ("fork", "block"), ("fork", "stream"), ("spawn", True)]
)
def test_a_job_resumes_on_other_ranks_and_workers(snap, tmp_path, monkeypatch, method, shuffle):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    context, seen = multiprocessing.get_context(method), []
    # That leaves 241 records, one more than three ranks take in eight steps.
    for world_size, num_workers, steps in (2, 1, 3), (3, 2 * (method == "fork"), None):
        options = {"shuffle": shuffle, "num_workers": num_workers}
        options["multiprocessing_context"] = method
        ranks = [
            context.Process(
                target=loader_ranks.train, args=(rank, world_size, tmp_path, options, steps)
            )
            for rank in range(world_size)
        ]
        for process in ranks:
            process.start()
        for rank, process in enumerate(ranks):
            process.join()
            assert process.exitcode == 0
            found, refusal = json.loads((tmp_path / f"seen-{world_size}-{rank}").read_text())
            assert "made before torch.distributed" in refusal
            seen += found
    assert sorted(seen) == list(range(COUNT))


@pytest.mark.parametrize("bucket_by", [None, "tokens"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_the_order_is_that_of_batches_with_any_workers(snap, shuffle, bucket_by):
    options = {"shuffle": shuffle, "bucket_by": bucket_by, "rank": 1, "world_size": 2, "epoch": 3}
    expected = numbers(snap.batches(16, **options))
    for view, num_workers in (snap, 0), (snap, 2), (snap.map(dict), 3):
        loader = Loader(view, 16, num_workers=num_workers, drop_last=False, **options)
        assert numbers(loader) == expected
        assert len(loader) == len(expected)


def test_a_loader_shuffles_by_default(snap):
    assert numbers(Loader(snap, 16)) == numbers(snap.batches(16, shuffle=True, seed=0))


def test_by_default_only_a_shuffled_loader_evens_out_the_ranks(snap):
    for shuffle, lengths in (False, [11, 10, 10]), (True, [11, 11, 11]):
        found = [numbers(Loader(snap, 10, shuffle=shuffle, rank=r, world_size=3)) for r in range(3)]
        assert list(map(len, found)) == lengths
        assert sorted(n for rank in found for batch in rank for n in batch) == list(range(COUNT))


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}], ids=str)
def test_epochs(snap, options):
    first, second, third = (numbers(snap.batches(50, shuffle=True, epoch=n)) for n in range(3))
    loader = Loader(snap, 50, shuffle=True, **options)
    next(iter(loader))
    assert (numbers(loader), numbers(loader), loader.epoch) == (first, second, 1)
    at_the_end = loader.state_dict()
    loader.set_epoch(1)
    assert numbers(islice(loader, 2)) == second[:2]

    resumed = Loader(snap, 50, shuffle=True, **options)
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(resumed.epoch)
    assert (numbers(resumed), numbers(resumed)) == (second[2:], third)
    resumed.load_state_dict(at_the_end)
    assert (numbers(resumed), numbers(resumed)) == ([], third)
    with pytest.raises(ValueError, match="seed=0, not 1"):
        Loader(snap, 50, shuffle=True, seed=1).load_state_dict(at_the_end)


def test_a_loop_that_counts_its_steps_leads_on_to_the_next_epoch(snap):
    loader = Loader(snap, 50)
    for epoch in range(2):
        expected = numbers(snap.batches(50, shuffle=True, epoch=epoch))
        assert numbers(islice(loader, len(loader))) == expected


@pytest.mark.parametrize("steps", [10, 11])
def test_uneven_ranks_that_count_their_steps_stay_in_one_epoch(snap, steps):
    loaders = [Loader(snap, 10, rank=r, world_size=3, drop_last=False) for r in range(3)]
    for loader in loaders:
        list(islice(loader, min(steps, len(loader))))
        iter(loader)
    assert [loader.epoch for loader in loaders] == [0, 0, 0]


def test_an_earlier_loop_takes_no_batch_from_persistent_workers(snap):
    loader = Loader(snap, 50, num_workers=1, persistent_workers=True)
    next(earlier := iter(loader))
    first = next(later := iter(loader))
    with pytest.raises(RuntimeError, match="a later loop"):
        next(earlier)
    assert numbers([first, *later]) == numbers(snap.batches(50, shuffle=True))


def test_a_transforms_randomness_repeats_and_leaves_the_models_alone(snap):
    def make(num_workers):
        def draw(batch):
            return random.random(), np.random.random(), torch.rand(1).item()

        return Loader(snap, 50, shuffle=True, transform=draw, num_workers=num_workers)

    before = torch.get_rng_state().tolist(), random.getstate()
    loader = make(0)
    drawn = list(loader)
    assert len({value for values in drawn + list(loader) for value in values}) == 2 * 7 * 3
    interrupted, resumed = make(2), make(1)
    head = list(islice(interrupted, 3))
    resumed.load_state_dict(interrupted.state_dict())
    assert head + list(resumed) == drawn
    assert (torch.get_rng_state().tolist(), random.getstate()) == before


@pytest.mark.parametrize("way", ["loader", "workers", "collate"])
def test_every_dtype_comes_back(tmp_path, way):
    columns = {name: torch.arange(8).reshape(4, 2).to(getattr(torch, name)) for name in DTYPES}
    schema = {name: snapshot.Field(column.dtype, (2,)) for name, column in columns.items()}
    snap = stored(tmp_path, columns, schema=schema)
    assert [snap.schema[name].dtype for name in DTYPES] == DTYPES
    if way == "collate":
        (batch,) = DataLoader(snap, 4, collate_fn=collate)
    else:
        (batch,) = Loader(snap, 4, shuffle=False, num_workers=int(way == "workers"))
    for name, column in columns.items():
        assert (batch[name].dtype, bits(batch[name])) == (column.dtype, bits(column))


@pytest.mark.parametrize("compression", ["none", "zstd"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_writing_to_a_batch_changes_nothing_else(tmp_path, shuffle, compression):
    rows = np.random.default_rng(0).integers(1, 1 << 62, (2000, 4))
    snap = stored(tmp_path, {"x": rows, "y": [*rows[:-1], rows[0, :1]]}, compression=compression)
    loader = Loader(snap, 64, shuffle=shuffle)
    for batch in (batch for _ in range(2) for batch in loader):
        assert batch["x"].all() and batch["y"][0].all()
        batch["x"].zero_(), batch["y"][0].zero_()
    assert_same(snap[:]["x"], rows)


def test_what_cannot_be_stacked_comes_as_lists(tmp_path):
    day = np.datetime64("2020-01-01")
    records = [
        {"text": "a", "pair": (1, [1.0]), "maybe": None, "day": day, "boxes": [{"x": 1}]},
        {"text": "b", "pair": (2, [2.0, 3.0]), "maybe": 5, "day": day, "boxes": []},
    ]
    snap = stored(tmp_path, records)
    for (batch,) in Loader(snap, 2), DataLoader(snap, 2, collate_fn=collate):
        assert batch["text"] == ["a", "b"]
        assert batch["pair"][0].tolist() == [1, 2]
        assert [tensor.tolist() for tensor in batch["pair"][1]] == [[1.0], [2.0, 3.0]]
        assert batch["maybe"] == [None, torch.tensor(5)]
        assert batch["boxes"] == [[{"x": torch.tensor(1)}], []]
        assert_same(batch["day"], np.array([day, day]))
    (padded,) = Loader(snap, 2, shuffle=False, pad=0)
    assert padded["pair"][1][1].tolist() == [[True, False], [True, True]]


def test_workers_decode_the_images_of_a_stream(tmp_path):
    def png(n):
        Image.new("L", (5, 4), n).save(file := io.BytesIO(), "png")
        return file.getvalue()

    snap = stored(tmp_path, ({"n": n, "image": png(n)} for n in range(40)))
    batches = list(
        Loader(snap.decode_images("image", size=(2, 2)), 8, shuffle="stream", num_workers=2)
    )
    assert [batch["image"][:, 0, 0, 0].tolist() for batch in batches] == numbers(batches)
    assert numbers(batches) == numbers(snap.batches(8, shuffle="stream"))


@pytest.mark.parametrize("shuffle", [False, "stream"])
def test_damage_is_reported_in_its_turn_and_whole(tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr(orders, "_MAX_STREAM_BLOCK_RECORDS", 2)
    monkeypatch.setattr(orders, "_STREAM_WINDOW_BLOCKS", 4)
    rows = np.random.default_rng(0).integers(0, 256, (64, 1 << 14), np.uint8)
    snap = stored(tmp_path, rows, compression="none")
    fourth = list(snap.batches(8, shuffle=shuffle))[3][0].tobytes()
    snap.close()
    (shard,) = tmp_path.rglob("*.shard")
    shard.write_bytes(shard.read_bytes().replace(fourth, bytes(len(fourth))))
    loader = Loader(snapshot.open(tmp_path), 8, shuffle=shuffle, num_workers=2, transform=len)
    with pytest.raises(CorruptError) as caught:
        list(loader)
    assert caught.value.file == str(shard)
    assert loader.state_dict()["consumed"] == 24


def test_a_functions_error_in_a_worker_names_its_record(snap):
    view = snap.map(lambda record: 1 // int(record["n"] != 99))
    with pytest.raises(FunctionError, match=r"(?s)ZeroDivisionError.*record 99"):
        list(Loader(view, 8, num_workers=1))


def test_leaving_a_loop_ends_its_workers(snap):
    for _ in Loader(snap, 8, shuffle=True, num_workers=2):
        assert len(workers := multiprocessing.active_children()) >= 2
        break
    assert sum(not worker.is_alive() for worker in workers) >= 2


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
def test_pinning_follows_the_machine(snap):
    batch = next(iter(Loader(snap, 4, shuffle=False, pin_memory=True)))
    assert batch["n"].tolist() == [0, 1, 2, 3]
    assert batch["n"].is_pinned() == torch.cuda.is_available()


def test_loaders_are_written_as_their_records(snap, tmp_path):
    x, y = torch.arange(10.0).reshape(5, 2).bfloat16(), torch.arange(5)
    pairs = DataLoader(TensorDataset(x, y), 2)
    (found,) = Loader(stored(tmp_path / "pairs", pairs, batched=True), 5, shuffle=False)
    assert all(map(torch.equal, found, (x, y)))

    records = [{"meta": (n, f"n{n}"), "text": "x"} for n in range(5)]
    assert list(stored(tmp_path / "nested", DataLoader(records, 2), batched=True)) == records
    in_order = Loader(snap, 64, shuffle=False)
    assert_same(stored(tmp_path / "ours", in_order, batched=True)[:], snap[:])
    with pytest.warns(UserWarning, match="each batch of this DataLoader is stored as one record"):
        assert snapshot.write(tmp_path / "warned", DataLoader(x, 2)) == 3


def test_the_code_of_the_training_page(tmp_path):
    run_python("-c", code_in("docs/training.md"), cwd=tmp_path)
    assert torch.load(tmp_path / "checkpoint.pt")["loader"]["consumed"] == 1000
