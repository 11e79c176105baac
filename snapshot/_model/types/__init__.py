"""The type of a record: a tree of `Struct`, `ListOf`, `Field` and `Unknown` nodes."""

import dataclasses
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard, TypeVar

from snapshot._cached import cached_property
from snapshot._model.types.attrs import NO_ATTRS, Attrs, as_attrs
from snapshot._model.types.dtypes import VARIANT_CODE, DType, dtype_of
from snapshot._model.types.mismatch import Key, Path
from snapshot._text import quote
from snapshot.errors import LimitError

MAX_DEPTH = 64
MAX_RANK = 32
MAX_NODES = 200_000
MAX_NAME_BYTES = 1 << 20

Shape: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True)
class ArrowOrigin:
    """How a field looked in the Arrow data it came from. Only the Arrow layer looks inside."""

    type: bytes
    dictionaries: bytes = dataclasses.field(default=b"", compare=False)


@dataclass(frozen=True, init=False, repr=False)
class Field:
    """A tensor in a record.

    `None` in `shape` is a size that varies between records; `shape=None` lets the rank vary too.
    With `ragged_rank` the values are `Ragged` and with `sparse` they are `Sparse`; `shape` is then
    that of the whole tensor.

    `attrs` is JSON that describes the values, such as `{"names": ["cat", "dog"]}` for a label. It
    is read back as a read-only dict. Two fields that differ on one of its keys do not join.
    """

    dtype: str
    shape: Shape | None
    nullable: bool
    ragged_rank: int
    splits_dtype: str
    sparse: bool
    origin: ArrowOrigin | None = dataclasses.field(default=None, compare=False, repr=False)
    attrs: Attrs = NO_ATTRS

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[int | None] | None = (),
        *,
        nullable: bool = False,
        ragged_rank: int = 0,
        splits_dtype: Any = "int64",
        sparse: bool = False,
        attrs: Mapping[str, Any] | None = None,
        origin: ArrowOrigin | None = None,
    ) -> None:
        if isinstance(shape, int):
            raise TypeError(f"shape is a tuple, such as ({shape},)")
        if shape is not None:
            shape = tuple(None if size is None else operator.index(size) for size in shape)
            if any(size is not None and size < 0 for size in shape):
                raise ValueError(f"a size is None or at least 0, unlike those of {shape}")
        if max(len(shape or ()), ragged_rank) > MAX_RANK:
            raise LimitError(f"a tensor has more than {MAX_RANK} dimensions, which is the limit")
        if ragged_rank < 0 or (ragged_rank and shape is not None and len(shape) <= ragged_rank):
            raise ValueError(f"ragged_rank {ragged_rank} does not suit shape {shape}")
        if ragged_rank and sparse:
            raise ValueError("a field cannot be both ragged and sparse")
        splits_name = dtype_of(splits_dtype).name if ragged_rank else "int64"
        if splits_name not in ("int32", "int64"):
            raise ValueError(f"splits_dtype is int32 or int64, not {splits_name}")
        vars(self).update(
            dtype=dtype_of(dtype).name,
            shape=shape,
            nullable=nullable,
            ragged_rank=ragged_rank,
            splits_dtype=splits_name,
            sparse=sparse,
            origin=origin,
            attrs=as_attrs(attrs),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, attrs=as_attrs(state.get("attrs")))

    @cached_property
    def item(self) -> DType:
        return dtype_of(self.dtype)

    @property
    def is_dense(self) -> bool:
        return not (self.ragged_rank or self.sparse)

    @cached_property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape that every record's dense tensor has, if there is one."""
        if self.shape is None or None in self.shape or not self.is_dense:
            return None
        return tuple(size for size in self.shape if size is not None)

    @cached_property
    def parts(self) -> tuple["Field", ...]:
        """The dense tensors that make up a `Ragged` or a `Sparse`, in its arguments' order."""
        if self.sparse:
            values = Field(self.dtype, (None,), attrs=self.attrs)
            return Field("int64", (None, None)), values, Field("int64", (None,))
        shape = None if self.shape is None else (None, *self.shape[self.ragged_rank + 1 :])
        values = Field(self.dtype, shape, attrs=self.attrs)
        return values, *[Field(self.splits_dtype, (None,))] * self.ragged_rank

    def __repr__(self) -> str:
        defaults = {"nullable": False, "ragged_rank": 0, "splits_dtype": "int64", "sparse": False}
        changed = [f"{k}={vars(self)[k]!r}" for k, v in defaults.items() if vars(self)[k] != v]
        if self.attrs:
            changed.append(f"attrs={quote(self.attrs)}")
        return f"Field({', '.join([repr(self.dtype), repr(self.shape), *changed])})"


@dataclass(frozen=True)
class Struct:
    """A dict or, where `names` is None, a tuple."""

    names: tuple[str, ...] | None
    children: tuple["Node", ...]
    nullable: bool = False

    @cached_property
    def members(self) -> dict[Key, "Node"]:
        keys = range(len(self.children)) if self.names is None else self.names
        return dict(zip(keys, self.children, strict=True))

    @cached_property
    def positions(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.members)}


@dataclass(frozen=True)
class ListOf:
    """A list that is not a rectangular block of numbers."""

    item: "Node"
    nullable: bool = False
    origin: ArrowOrigin | None = dataclasses.field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Unknown:
    """A type still open, because only `None` or the inside of `[]` was seen there."""

    nullable: bool = False


Node: TypeAlias = Field | Struct | ListOf | Unknown
N = TypeVar("N", bound=Node)


def with_nullable(node: N, nullable: bool) -> N:
    return node if node.nullable == nullable else dataclasses.replace(node, nullable=nullable)


def is_numeric_tensor(node: Node) -> TypeGuard[Field]:
    """Whether values are dense arrays, or scalars, of numbers or times."""
    return isinstance(node, Field) and node.is_dense and not node.item.is_string


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Each field with its path. Lists are values, so a list is one field."""
    if isinstance(node, Struct):
        for key, child in node.members.items():
            yield from leaves(child, (*path, key))
    elif path or node != Unknown():  # the type of a snapshot without records has no fields
        yield path, node


def dtype_codes(root: Node) -> list[int]:
    """TensorFlow's DataType for each field."""
    return [
        node.item.code if isinstance(node, Field) and node.is_dense else VARIANT_CODE
        for _, node in leaves(root)
    ]


def describe(node: Node) -> str:
    """The node's type in a few words, such as `uint8[?, ?, 3]`."""
    match node:
        case Field():
            sizes = (
                ["..."] if node.shape is None else [str(s).replace("None", "?") for s in node.shape]
            )
            text = f"{node.dtype}[{', '.join(sizes)}]" if sizes else node.dtype
            if not node.is_dense:
                text = f"{'sparse' if node.sparse else 'ragged'} {text}"
        case Struct():
            text = "dict" if node.names is not None else f"tuple of {len(node.children)}"
        case ListOf():
            item = describe(node.item)
            text = f"list of ({item})" if node.item.nullable else f"list of {item}"
        case Unknown():
            return "null" if node.nullable else "unknown"
    return f"{text} or null" if node.nullable else text


def check_limits(root: Node) -> None:
    """Refuse a tree that readers would refuse."""
    pending = [(root, 1)]
    for count, (node, depth) in enumerate(pending, 1):
        if depth > MAX_DEPTH:
            raise too_deep()
        if count > MAX_NODES:
            raise LimitError(f"a record has more than {MAX_NODES} fields, which is the limit")
        if isinstance(node, ListOf):
            pending.append((node.item, depth + 1))
        elif isinstance(node, Struct):
            pending += [(child, depth + 1) for child in node.children]
            for name in node.names or ():
                if len(name.encode()) > MAX_NAME_BYTES:
                    limit = f"{MAX_NAME_BYTES} bytes, which is the limit"
                    raise LimitError(f"the name {quote(name)} is longer than {limit}")


def too_deep() -> LimitError:
    return LimitError(f"a record is nested more than {MAX_DEPTH} levels deep, which is the limit")
