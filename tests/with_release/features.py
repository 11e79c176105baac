"""What today's code can write, and which releases must read it. A new feature is one more entry.

`since` is the oldest release that must read the files. Every older one must refuse them at `open`,
and leave them as they are. Give `UNRELEASED` for what every release must refuse.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

import snapshot
from snapshot._formats.native.spec import outline
from tests import forced, patterned
from tests.forge import forge_metadata
from tests.golden import numbered
from tests.with_release.programs import write_golden, write_random, write_typical
from tests.with_release.releases import UNRELEASED


class Setting(NamedTuple):
    """Options for a writer. They are also tried on unfinished runs, on parts and on a cache."""

    options: dict
    since: str


class Feature(NamedTuple):
    """`write(path)` makes a finished snapshot, and returns the records that it holds."""

    write: Callable
    since: str
    # If no shard shows the feature: what an older release recovers once all metadata is lost.
    records_in_shards: list | None = None
    # Whether an older release's `gc` empties copies that today's keeps for the differences on them.
    has_differences: bool = False


def appended(path):
    snapshot.write(path, numbered(0, 5), compression="none", attrs={"note": "é"})
    snapshot.write(path, numbered(5, 9), compression="none", mode="append", resume="second")
    return numbered(0, 9)


def overwritten(path):
    snapshot.write(path, [(1.5,)], compression="none")
    snapshot.write(path, numbered(0, 9), compression="none", mode="overwrite")
    return numbered(0, 9)


def built(path):
    def produce(start):
        return [{"id": n, "text": f"record {n}"} for n in range(start, start + 3)]

    snapshot.build(path, produce, [0, 3, 6], num_workers=1, compression="none", progress=False)
    return numbered(0, 9)


def labelled(path):
    schema = {"id": snapshot.Field("int64", attrs={"unit": "row"}), "text": snapshot.Field("text")}
    snapshot.write(path, numbered(0, 9), compression="none", schema=schema)
    return numbered(0, 9)


def using(path, feature):
    column = patterned.COLUMNS[feature](np.random.default_rng(0))
    snapshot.write(path, {"x": column})
    assert feature in patterned.required_features(path)
    return [{"x": value} for value in column]


def appended_with_decimals(path):
    prices = patterned.prices(np.random.default_rng(0))
    snapshot.write(path, prices[:10])
    assert not patterned.required_features(path)
    snapshot.write(path, prices[10:], mode="append")
    return list(prices)


def overwritten_without_features(path):
    using(path, "decimal")
    snapshot.write(path, numbered(0, 9), mode="overwrite")
    snapshot.gc(path, older_than=timedelta(0))  # a release's `gc` refuses what the first run left
    return numbered(0, 9)


def with_an_outline(path):
    records = [{"x": np.full(2000, number)} for number in range(20)]
    with mock.patch.object(outline, "_MIN_INDEX_BYTES", 1):
        snapshot.write(path, records, compression="none")
    return records


def appended_often(path):
    """The last commits' copies of the metadata are differences."""
    snapshot.write(
        path, numbered(0, 1), attrs={"notes": np.random.default_rng(0).bytes(2500).hex()}
    )
    for start in range(1, 19):
        snapshot.write(path, numbered(start, start + 1), mode="append")
    return numbered(0, 19)


def tagged(path):
    snapshot.write(path, numbered(0, 9))
    snapshot.tag(path, "v1")
    return numbered(0, 9)


def untagged(path):
    records = tagged(path)
    snapshot.untag(path, "v1")
    return records


def with_deletions(path):
    snapshot.write(path, numbered(0, 9))
    with snapshot.edit(path) as edit:
        edit.delete([0])
    return numbered(1, 9)


def with_an_unknown_feature(path):
    snapshot.write(path, numbered(0, 9))
    forge_metadata(path, lambda record: record.manifest.required_features.append("unknown"))
    (copy,) = path.glob("*/commit-*.metadata")
    copy.write_bytes((path / "snapshot.metadata").read_bytes())
    return numbered(0, 9)


SETTINGS = {
    "default": Setting({}, since=UNRELEASED),
    "zstd": Setting({"compression": "zstd"}, since=UNRELEASED),
    "uncompressed": Setting({"compression": "none"}, since="0.1.0"),
    "small_shards": Setting(
        {"compression": "none", "max_batch_bytes": 20_000, "max_shard_bytes": 100_000},
        since="0.1.0",
    ),
}

FEATURES = {
    "outline": Feature(with_an_outline, since="0.1.0"),
    "dtypes": Feature(partial(write_golden, name="dtypes"), since="0.1.0"),
    "structures": Feature(partial(write_golden, name="structures"), since="0.1.0"),
    "encodings": Feature(partial(write_golden, name="encodings"), since="0.1.0"),
    "evolution": Feature(partial(write_golden, name="evolution"), since="0.1.0"),
    "table": Feature(partial(write_golden, name="table"), since="0.1.0"),
    "empty": Feature(partial(write_golden, name="empty"), since="0.1.0"),
    "appended": Feature(appended, since="0.1.0"),
    "overwritten": Feature(overwritten, since="0.1.0"),
    "built": Feature(built, since="0.1.0"),
    "field_attrs": Feature(labelled, since=UNRELEASED),
    "filters": Feature(partial(forced.filters, rng=np.random.default_rng(1)), since=UNRELEASED),
    **{name: Feature(partial(using, feature=name), UNRELEASED) for name in patterned.COLUMNS},
    "appended_with_decimals": Feature(appended_with_decimals, since=UNRELEASED),
    "overwritten_without_features": Feature(overwritten_without_features, since="0.1.0"),
    "appended_often": Feature(appended_often, since="0.1.0", has_differences=True),
    "edited": Feature(partial(write_golden, name="edited"), since=UNRELEASED),
    "deletions": Feature(with_deletions, since=UNRELEASED, records_in_shards=numbered(0, 9)),
    "tagged": Feature(tagged, since=UNRELEASED),
    "untagged": Feature(untagged, since="0.1.0"),
    "unknown_feature": Feature(with_an_unknown_feature, since=UNRELEASED),
    **{
        f"random_{seed}": Feature(partial(write_random, seed=seed, compression="none"), "0.1.0")
        for seed in range(10)
    },
    **{
        name: Feature(partial(write_typical, **setting.options), setting.since)
        for name, setting in SETTINGS.items()
    },
}
