"""The names under which a snapshot says what a release must know to handle it."""

from collections.abc import Iterable

from snapshot._text import quote
from snapshot.errors import UnsupportedError

# Every snapshot requires this feature, so its name also tells our metadata from TensorFlow's.
BASE_FEATURE = "tensor-snapshot"
CODED_STRINGS = "coded-strings"
DECIMAL = "decimal"
DELTA = "delta"
EDITS = "edits"
FIELD_ATTRS = "field-attrs"
PLANES = "planes"
TAGS = "revision-tags"
ZSTD_DICTIONARY = "zstd-dictionary"
_KNOWN = frozenset(
    [BASE_FEATURE, CODED_STRINGS, DECIMAL, DELTA, EDITS, TAGS, FIELD_ATTRS, PLANES, ZSTD_DICTIONARY]
)


def unknown_features(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in _KNOWN]


def check_features(names: Iterable[str], path: str) -> None:
    if unknown := unknown_features(names):
        raise UnsupportedError(f"the feature {quote(unknown[0])} needs a newer release", file=path)
