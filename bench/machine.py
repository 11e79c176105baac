"""The hardware and software that figures were measured on."""

import os
import platform
from importlib import metadata
from pathlib import Path

from bench.limits import CORES
from bench.results import Setup

_PACKAGES = (
    *("tensor-snapshot", "numpy", "pyarrow", "zstandard", "xxhash", "isal", "google-crc32c"),
    *("tensorflow-cpu", "tensorflow", "pylance", "vortex-data", "array-record"),
    *("datasets", "duckdb", "polars", "pillow", "webdataset"),
)


def describe(scale: float, scratch: Path) -> Setup:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = (
        f"{CORES} cores of {_processor()}, {memory:.0f} GiB of memory, "
        f"{platform.system()} {platform.machine()}, {_file_system(scratch)}"
    )
    installed = {name: found for name in _PACKAGES if (found := _version(name))}
    return Setup(scale, machine, {"Python": platform.python_version(), **installed})


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())


def _file_system(path: Path) -> str:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    return next(kinds[folder] for folder in (path, *path.parents) if folder in kinds)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
