"""The lines of the benchmark, in the order in which they run and are reported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import probes
from bench.data import Data, Scratch
from bench.lines import access, bulk, growth, standalone, streams
from bench.other_workloads import OTHER_WORKLOADS
from bench.results import Measurement
from bench.timing import Rounds
from bench.workloads import WORKLOADS


@dataclass(frozen=True)
class WorkloadLine:
    """A line that is measured once for each workload."""

    title: str
    measure: Callable[[Data, Rounds], Measurement]
    workloads: tuple[str, ...] = tuple(WORKLOADS)


@dataclass(frozen=True)
class StandaloneLine:
    """A line that makes its own data, given the scale."""

    title: str
    measure: Callable[[float, Scratch, Rounds], Measurement]


LINES: dict[str, WorkloadLine | StandaloneLine] = {
    "write": WorkloadLine("Write an Arrow table, synced", bulk.write),
    "write-records": WorkloadLine("Write one by one, per record", streams.write_records, ("rows",)),
    "size": WorkloadLine("Size on disk", bulk.size),
    "size-other": WorkloadLine("Size of other data", bulk.other_size, tuple(OTHER_WORKLOADS)),
    "scan": WorkloadLine("Open and read all to Arrow", bulk.scan),
    "fetch-zstd": WorkloadLine("One random record, zstd", partial(access.fetch, raw=False)),
    "fetch-raw": WorkloadLine("One random record, uncompressed", partial(access.fetch, raw=True)),
    "take-zstd": WorkloadLine("256 random records, zstd", partial(access.take, raw=False)),
    "take-raw": WorkloadLine("256 random records, uncompressed", partial(access.take, raw=True)),
    "iterate": WorkloadLine("Iterate, per record", streams.iterate),
    **{
        f"tensorflow-{codec}": WorkloadLine(
            f"Batches from TensorFlow's folder, {label}, per record",
            partial(streams.tensorflow_batches, codec=codec),
        )
        for codec, label in {"none": "uncompressed", "gzip": "gzip", "snappy": "snappy"}.items()
    },
    "cold-scan": WorkloadLine("Open and read all to Arrow, cold cache", bulk.cold_scan),
    "cold-fetch": WorkloadLine("One random record, cold cache", access.cold_fetch),
    "shuffle": WorkloadLine("Shuffled batches of 256, per record", streams.shuffle),
    **{
        f"growth-{probe.__name__}": WorkloadLine(
            f"Growth of {probe.__name__}", partial(growth.growth, probe=probe)
        )
        for probe in (probes.write, probes.iterate, probes.validate, probes.convert, probes.fetch)
    },
    "import": StandaloneLine("Import", standalone.import_time),
    "import-and-read": StandaloneLine("Import, open and read a record", standalone.first_record),
    "many-shards": StandaloneLine("Open 10,000 shards", standalone.many_shards),
    "lazy-tensor": StandaloneLine("Slice a lazy tensor of 2.5 GiB", standalone.lazy_tensor),
    "build": StandaloneLine("Build, bound by the CPU", standalone.build),
}
