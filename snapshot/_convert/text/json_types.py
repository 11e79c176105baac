"""The Arrow type that holds every value seen at one place in JSON records."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._convert.text.json_blocks import SpelledFloat
from snapshot._model.types import MAX_DEPTH
from snapshot._model.types.mismatch import Mismatch

_EXACT_FLOATS = 2**53
_MAX_SPARSE_KEYS = 1000
_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


class JsonType:
    def __init__(self, depth: int = 0, *, as_text: bool = False) -> None:
        if depth >= MAX_DEPTH:
            raise Mismatch(f"it is nested more than {MAX_DEPTH} levels deep")
        self.members: dict[str, JsonType] = {}
        self._depth = depth
        self._as_text = as_text
        self._kind: str | None = None
        self._item: JsonType | None = None
        self._has_fractions = False
        self._lowest = self._highest = 0  # of the integers
        self._most_keys = 0

    def add(self, value: Any) -> None:
        """Widen to hold a value as `json` gives it, or raise `Mismatch`."""
        if value is None or self._as_text:
            return
        kind = _KINDS[type(value)]
        if self._kind not in (None, kind):
            raise Mismatch(f"it holds {kind} here, but {self._kind} before")
        self._kind = kind
        if type(value) is dict:
            for key, member in value.items():
                self.add_member(key, member)
            self.check_keys(len(value))
        elif type(value) is list:
            self._item = self._item or JsonType(self._depth + 1)
            for item in value:
                self._item.add(item)
        elif kind == "a number":
            if type(value) is float:
                self._has_fractions = True
            elif not self._lowest <= value <= self._highest:
                self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
            if self._has_fractions and max(-self._lowest, self._highest) > _EXACT_FLOATS:
                raise Mismatch("it holds both fractions and integers too long for a float")

    def add_member(self, key: str, value: Any) -> None:
        try:
            if key not in self.members:
                self.members[key] = JsonType(self._depth + 1)
            self.members[key].add(value)
        except Mismatch as mismatch:
            raise mismatch.within(key) from None

    def check_keys(self, num_keys: int) -> None:
        """Each key becomes a field of every record, which keys that are data would blow up."""
        self._most_keys = max(self._most_keys, num_keys)
        if len(self.members) > max(_MAX_SPARSE_KEYS, 4 * self._most_keys):
            raise Mismatch(f"its keys keep changing, and {len(self.members)} have been seen")

    def add_parsed(self, array: Any) -> bool:
        """Take note of values that pyarrow read as `arrow_type`. False if it may have rounded."""
        if pa.types.is_struct(array.type):
            members = zip(array.type, array.flatten(), strict=True)
            return all(self.members[field.name].add_parsed(values) for field, values in members)
        if pa.types.is_list(array.type):
            return self._item is None or self._item.add_parsed(array.flatten())
        if self._kind != "a number" or array.null_count == len(array):
            return True
        if pa.types.is_string(array.type):
            return False
        lowest, highest = pc.min_max(array).as_py().values()
        if self._has_fractions:
            return bool(max(-lowest, highest) < _EXACT_FLOATS)
        self.add(lowest)
        self.add(highest)
        return True

    def arrow_type(self) -> Any:
        if self._is_text():
            return pa.string()
        if self._kind == "an object":
            return pa.struct({key: member.arrow_type() for key, member in self.members.items()})
        if self._item is not None:
            return pa.list_(self._item.arrow_type())
        if self._kind != "a number":
            return pa.null() if self._kind is None else pa.bool_()
        if self._has_fractions:
            return pa.float64()
        return pa.int64() if self._highest < 2**63 else pa.uint64()

    def count_leaves(self) -> int:
        if self._item is not None:
            return self._item.count_leaves()
        return sum(member.count_leaves() for member in self.members.values()) or 1

    def prepare(self, value: Any) -> Any:
        """The value as `pyarrow.array` takes it for `arrow_type`."""
        if value is None or type(value) is str:
            return value
        if self._is_text():
            if isinstance(value, SpelledFloat):
                return value.literal
            return json.dumps(value, ensure_ascii=False)
        if type(value) is dict:
            return {key: self.members[key].prepare(member) for key, member in value.items()}
        return value if self._item is None else list(map(self._item.prepare, value))

    def _is_text(self) -> bool:
        """Integers past 64 bits are ids, and keep their digits as text."""
        too_long = self._lowest < -(2**63) or self._highest >= (2**63 if self._lowest else 2**64)
        return self._as_text or too_long or self._kind == "text"
