"""What a field says about its values, such as class names: JSON that never changes."""

import json
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from snapshot._cached import cached_property
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote
from snapshot.errors import LimitError

MAX_ATTRS_DEPTH = 64


def _refuse_change(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("a field's attrs cannot be changed; make a new Field, or change a deep copy")


class _FrozenList(list[Any]):
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _FrozenDict(dict[str, Any]):
    clear = pop = popitem = setdefault = update = _refuse_change
    __setitem__ = __delitem__ = __ior__ = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Attrs(_FrozenDict):
    """A dict that is read-only at every level, so that all the types made from a field share it.

    Its copies and pickles are plain dicts.
    """

    def __init__(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__(copy_json(dict(items), frozen=True))

    @cached_property
    def _canonical(self) -> str:
        return _canonical(self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Attrs):
            return self._canonical == other._canonical
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._canonical)


def copy_json(value: Any, frozen: bool = False, depth: int = 1) -> Any:
    """A copy as JSON would give it back. A `frozen` one is read-only, and limited in depth."""
    if frozen and depth > MAX_ATTRS_DEPTH:
        raise LimitError(f"attrs are nested more than {MAX_ATTRS_DEPTH} deep, which is the limit")
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "Mm":
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        is_plain = {*map(type, value)} <= {str, int, float}  # spares a call for each of many names
        items = value if is_plain else map(copy_json, value, repeat(frozen), repeat(depth + 1))
        return _FrozenList(items) if frozen else list(items)
    if not isinstance(value, Mapping):
        raise TypeError(f"attrs must be JSON-serializable, unlike {quote(value)}")
    for key in value:
        if not isinstance(key, str):
            raise TypeError(f"the keys in attrs must be str, as in JSON, unlike {quote(key)}")
    members = {key: copy_json(member, frozen, depth + 1) for key, member in value.items()}
    return _FrozenDict(members) if frozen else members


def differ(left: Any, right: Any) -> bool:
    return _canonical(left) != _canonical(right)


def _canonical(value: Any) -> str:
    """Values are compared as JSON, in which NaN equals itself and `True` is not 1."""
    return json.dumps(value, sort_keys=True)


NO_ATTRS = Attrs()


def as_attrs(attrs: Mapping[str, Any] | None) -> Attrs:
    if isinstance(attrs, Attrs):
        return attrs
    if attrs is not None and not isinstance(attrs, Mapping):
        raise TypeError(f"attrs is a dict, not {quote(attrs)}")
    return Attrs(attrs) if attrs else NO_ATTRS


def join_attrs(left: Attrs, right: Attrs) -> Attrs:
    """The keys of both, or a `Mismatch` if they differ on one. A missing key claims nothing."""
    if not right or left == right:
        return left
    if not left:
        return right
    for key, value in right.items():
        if key in left and differ(left[key], value):
            raise Mismatch(f"attrs[{quote(key)}] disagree: {_difference(left[key], value)}")
    return left if right.keys() <= left.keys() else Attrs(left | right)


def _difference(expected: Any, found: Any) -> str:
    """Long lists would look alike once shortened, so this finds the place."""
    if not (isinstance(expected, list) and isinstance(found, list)):
        return f"expected {quote(expected)}, got {quote(found)}"
    for position, (left, right) in enumerate(zip(expected, found, strict=False)):
        if differ(left, right):
            return f"expected {quote(left)} at position {position}, got {quote(right)}"
    return f"expected {len(expected)} items, got {len(found)}"
