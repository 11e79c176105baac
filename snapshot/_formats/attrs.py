"""Deciding the attrs of a job whose records may come with attrs of their own."""

import warnings
from typing import Any

from snapshot._model.types.attrs import differ
from snapshot._text import quote


class JobAttrs:
    """What the caller gave or, failing that, all that the sources agree on. Disagreements warn.

    `existing` are the attrs of the snapshot that the job appends to.
    """

    def __init__(self, given: dict[str, Any] | None, existing: dict[str, Any]) -> None:
        self.values = dict(given or {})
        self.has_origin = self._is_given = given is not None
        self._existing = existing
        self._disputed: set[str] = set()
        for key, value in self.values.items():
            if differ(old := existing.get(key, value), value):
                _warn(key, old, value, "the new value now describes the earlier records too")

    def inherit(self, attrs: dict[str, Any]) -> None:
        if self._is_given:
            return
        self.has_origin = True
        for key, value in attrs.items():
            if key in self._disputed:
                continue
            if key in self._existing:
                if differ(old := self._existing[key], value):
                    self._disputed.add(key)
                    _warn(key, old, value, "the first stays; pass attrs={} if that is right")
            elif differ(old := self.values.setdefault(key, value), value):
                self._disputed.add(key)
                del self.values[key]
                _warn(key, old, value, "it is left out; pass attrs= to choose")


def _warn(key: str, old: Any, new: Any, outcome: str) -> None:
    values = f"{quote(old)} for some records and {quote(new)} for those that follow"
    warnings.warn(f"attrs[{quote(key)}] is {values}: {outcome}", stacklevel=2)
