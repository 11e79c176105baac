"""The YAML that starts a hub repository's `README.md`: its configurations, splits and features."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from snapshot._convert.files import InputFile, first_line, warn
from snapshot._convert.formats.hugging_face.features import Features, features_in
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import SnapshotError

_NAME = "README.md"
_MAX_BYTES = 16 << 20
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
_OUR_KEYS = re.compile(r"^(configs|dataset_info):", re.MULTILINE)
_DEFAULT = "default"


@dataclass(frozen=True)
class _Rule:
    config: str
    split: str
    pattern: str


@dataclass(frozen=True)
class Card:
    rules: list[_Rule] = field(default_factory=list)
    features: dict[str, Features] = field(default_factory=dict)  # by configuration

    def splits(self, files: list[InputFile]) -> dict[str, list[InputFile]]:
        found, configs = defaultdict(list), set()
        for file in files:
            if rule := self._rule_for(file):
                found[rule.split].append(file)
                configs.add(rule.config)
        if len(configs) > 1:
            reason = f"joining the configurations {quote(sorted(configs))}"
            warn(files[0].root.path, f"{reason}; for one, name its folder or its files")
        return found

    def features_of(self, file: InputFile) -> Features:
        if rule := self._rule_for(file):
            return self.features.get(rule.config, {})
        return {} if self.rules else self.features.get(_DEFAULT, {})

    def _rule_for(self, file: InputFile) -> _Rule | None:
        path = (*file.parents, file.name)
        return next((rule for rule in self.rules if _matches(path, rule.pattern.split("/"))), None)


def read_card(folder: Folder) -> Card:
    """An empty card, if the folder has none."""
    try:
        front = _FRONT_MATTER.match(folder.read(_NAME, _MAX_BYTES).decode("utf-8-sig", "replace"))
    except SnapshotError:  # also where the caller has a right to the data alone
        return Card()
    if not (front and _OUR_KEYS.search(front[1])):
        return Card()
    import yaml

    try:
        card = yaml.safe_load(front[1])
        rules = [rule for config in _as_list(card.get("configs")) for rule in _rules(config)]
        features = {
            str(info.get("config_name", _DEFAULT)): features_in(_as_json(info.get("features")))
            for info in _as_list(card.get("dataset_info"))
        }
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"its splits and features cannot be read, and are not used: {first_line(error)}"
        warn(folder.path_of(_NAME), reason)
        return Card()
    return Card(rules, features)


def _rules(config: Any) -> list[_Rule]:
    name, rules = str(config.get("config_name", _DEFAULT)), []
    for item in _as_list(config.get("data_files")):
        split, paths = ("train", item) if isinstance(item, str) else (item["split"], item["path"])
        for path in _as_list(paths):
            pattern = posixpath.normpath(posixpath.join(config.get("data_dir", ""), path))
            rules.append(_Rule(name, str(split), pattern))
    return rules


def _as_json(spec: Any) -> Any:
    """A feature as the card spells it, in the form that the files have."""
    match spec:
        case list():
            return {member["name"]: _as_json(member) for member in spec}
        case {"class_label": {"names": dict(names)}}:
            by_label = {int(label): name for label, name in names.items()}
            return {"_type": "ClassLabel", "names": [by_label[n] for n in range(len(names))]}
        case {"class_label": {"names": names}}:
            return {"_type": "ClassLabel", "names": names}
        case {"dtype": item} | {"struct": item} | {"list": item} | {"large_list": item}:
            return _as_json(item)
        case {"sequence": item}:
            return _as_json(item)
        case dict() if spec:
            kind, arguments = next(iter(spec.items()))
            return {**arguments, "_type": kind.title().replace("_", "")}  # as in `array2_d`
    return {"_type": str(spec).title()}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _matches(path: tuple[str, ...], pattern: list[str]) -> bool:
    if not (path and pattern):
        return not (path or pattern)
    if pattern[0] == "**":
        rest = pattern[1:] or ["*"]
        return any(_matches(path[skipped:], rest) for skipped in range(len(path)))
    return fnmatch.fnmatchcase(path[0], pattern[0]) and _matches(path[1:], pattern[1:])
