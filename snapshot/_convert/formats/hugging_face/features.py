"""What Hugging Face's features say that Arrow's types do not."""

import re
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.attrs import as_attrs


@dataclass(frozen=True)
class ClassLabel:
    names: tuple[str, ...]


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int | None, ...]


@dataclass(frozen=True)
class Media:
    """A dict of `bytes` and `path`, of which either may be null."""


ColumnPath: TypeAlias = tuple[str, ...]
# Paths pass through lists, so `Sequence` needs no care for turning a list of dicts inside out.
Features: TypeAlias = dict[ColumnPath, ClassLabel | Tensor | Media]


def features_in(spec: Any, path: ColumnPath = ()) -> Features:
    """From their JSON form. What is of no use or not understood is passed over."""
    match spec:
        case {"_type": "ClassLabel", "names": list(names)}:
            return {path: ClassLabel(tuple(map(str, names)))}
        case {"_type": "Image" | "Audio" | "Video" | "Pdf"}:
            return {path: Media()}
        case {"_type": str(kind), "shape": [*shape]} if re.fullmatch(r"Array\dD", kind):
            is_shape = all(size is None or (type(size) is int and size >= 0) for size in shape)
            return {path: Tensor(tuple(shape))} if is_shape else {}
        case {"_type": str(), "feature": item} | [item]:
            return features_in(item, path)
        case {"_type": str()}:
            return {}
        case dict():
            members = (features_in(member, (*path, str(name))) for name, member in spec.items())
            return {path: feature for member in members for path, feature in member.items()}
    return {}


def described(features: Features, node: Node, path: ColumnPath = ()) -> Node:
    """The type with names on its labels, and tensors in place of nested lists."""
    if isinstance(node, Struct):
        members = (described(features, n, (*path, str(key))) for key, n in node.members.items())
        return replace(node, children=tuple(members))
    feature = features.get(path)
    rank, leaf = _rank_and_leaf(node)
    if isinstance(feature, Tensor) and isinstance(leaf, Field) and rank == len(feature.shape):
        return Field(leaf.dtype, feature.shape, nullable=node.nullable, attrs=leaf.attrs)
    if isinstance(node, ListOf):
        return replace(node, item=described(features, node.item, path))
    if isinstance(feature, ClassLabel) and isinstance(node, Field) and node.item.kind == "int":
        return replace(node, attrs=as_attrs({**node.attrs, "names": list(feature.names)}))
    return node


def _rank_and_leaf(node: Node) -> tuple[int, Node]:
    if isinstance(node, ListOf):
        rank, leaf = _rank_and_leaf(node.item)
        return rank + 1, leaf
    return len(node.shape or ()) if isinstance(node, Field) else 0, node
