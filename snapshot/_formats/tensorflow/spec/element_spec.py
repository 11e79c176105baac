"""TensorFlow's `element_spec` as a type of ours, and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from snapshot._formats.tensorflow.spec.datatypes import DTYPES, describe_code
from snapshot._model.types import Field, Node, Shape, Struct, Unknown, check_limits
from snapshot._model.types.dtypes import VARIANT_CODE, dtype_of
from snapshot._model.types.mismatch import Key, Path
from snapshot._proto.struct_pb2 import StructuredValue, TensorSpecProto, TypeSpecProto
from snapshot._proto.tensor_pb2 import TensorShapeProto
from snapshot._text import quote
from snapshot.errors import CorruptError, LimitError

SPEC_NAME = "dataset_spec.pb"
NONE = Unknown(nullable=True)
_NONE_CLASS = "tf.NoneTensorSpec"
_OPAQUE_CLASSES = {
    TypeSpecProto.DATA_DATASET_SPEC: "a nested dataset, whose data TensorFlow does not save",
    TypeSpecProto.OPTIONAL_SPEC: "an Optional",
    TypeSpecProto.TENSOR_ARRAY_SPEC: "a TensorArray",
}


@dataclass(frozen=True)
class Component:
    """One stored tensor of each record. `content` is its type, or what keeps it from having one."""

    code: int
    content: Field | str

    @classmethod
    def dense(cls, code: int, shape: Shape | None) -> "Component":
        if code not in DTYPES:
            return cls(code, f"of type {describe_code(code)}")
        return cls(code, Field(DTYPES[code].name, shape))

    @property
    def node(self) -> Node:
        return self.content if isinstance(self.content, Field) else Unknown()


@dataclass(frozen=True)
class Spec:
    """A record's type, and the component behind each field that is not None, in stored order."""

    root: Node
    components: dict[Path, Component]


def stored_fields(node: Node, *, by_key: bool, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """The fields that are not None. TensorFlow stores a dict's members `by_key`."""
    if isinstance(node, Struct):
        for key in sorted(node.members) if by_key else node.members:
            yield from stored_fields(node.members[key], by_key=by_key, path=(*path, key))
    elif node != NONE:
        yield path, node


def parse_spec(data: bytes, file: str) -> Spec:
    components: dict[Path, Component] = {}
    try:
        root = _parse(StructuredValue.FromString(data), (), components)
        check_limits(root)
    except LimitError as error:
        raise LimitError(error.reason, file=file) from None
    except (DecodeError, ValueError) as error:
        raise CorruptError(f"the element_spec is damaged: {error}", file=file) from None
    return Spec(root, components)


def _parse(value: StructuredValue, path: Path, components: dict[Path, Component]) -> Node:
    if (members := _members(value)) is not None:
        keys, values = members
        children = zip(keys or range(len(values)), values, strict=True)
        nodes = tuple(_parse(child, (*path, key), components) for key, child in children)
        return Struct(None if keys is None else tuple(map(str, keys)), nodes)
    if (component := _component(value)) is None:
        return NONE
    components[path] = component
    return component.node


def _members(
    value: StructuredValue,
) -> tuple[Sequence[Key] | None, Sequence[StructuredValue]] | None:
    """The names, if any, and the members of a structure, in the order that TensorFlow stores."""
    kind, spec = value.WhichOneof("kind"), value.type_spec_value
    state = spec.type_state.tuple_value.values
    if kind in ("tuple_value", "list_value"):
        return None, getattr(value, kind).values
    if kind == "named_tuple_value":
        return None, [pair.value for pair in value.named_tuple_value.values]
    if kind == "dict_value":
        keys = sorted(value.dict_value.fields)
        return keys, [value.dict_value.fields[key] for key in keys]
    if spec.type_spec_class == TypeSpecProto.EXTENSION_TYPE_SPEC:
        pairs = (pair.tuple_value.values for pair in state)
        fields = {name.string_value: member for name, member in pairs if _holds_tensors(member)}
        return list(fields), list(fields.values())
    if spec.type_spec_class == TypeSpecProto.INDEXED_SLICES_SPEC:
        shape, dtype, indices_dtype, shape_dtype, _ = state
        whole = _shape(shape.tensor_shape_value)
        parts = {
            "values": _tensor_spec(dtype.tensor_dtype_value, whole and (None, *whole[1:])),
            "indices": _tensor_spec(indices_dtype.tensor_dtype_value, (None,)),
        }
        if shape_dtype.tensor_dtype_value:
            parts["dense_shape"] = _tensor_spec(shape_dtype.tensor_dtype_value, (None,))
        return list(parts), list(parts.values())
    return None


def _holds_tensors(value: StructuredValue) -> bool:
    """An extension type's other fields are constants, which no record stores."""
    if (members := _members(value)) is not None:
        return any(map(_holds_tensors, members[1]))
    return (value.WhichOneof("kind") or "").endswith("spec_value")


def _component(value: StructuredValue) -> Component | None:
    kind, spec = value.WhichOneof("kind"), value.type_spec_value
    if kind in ("tensor_spec_value", "bounded_tensor_spec_value"):
        return Component.dense(getattr(value, kind).dtype, _shape(getattr(value, kind).shape))
    if kind == "none_value" or spec.type_spec_class_name == _NONE_CLASS:
        return None
    if kind != "type_spec_value":
        raise ValueError("a part of it describes no tensor")
    is_sparse = spec.type_spec_class == TypeSpecProto.SPARSE_TENSOR_SPEC
    if not is_sparse and spec.type_spec_class != TypeSpecProto.RAGGED_TENSOR_SPEC:
        other = f"of type {quote(spec.type_spec_class_name)}"
        return Component(VARIANT_CODE, _OPAQUE_CLASSES.get(spec.type_spec_class, other))
    stored_shape, dtype, *rest = spec.type_state.tuple_value.values
    shape, code = _shape(stored_shape.tensor_shape_value), dtype.tensor_dtype_value
    if code not in DTYPES:
        return Component(VARIANT_CODE, f"made of {describe_code(code)} items")
    if is_sparse:
        return Component(VARIANT_CODE, Field(DTYPES[code].name, shape, sparse=True))
    rank, splits = rest
    field = Field(
        DTYPES[code].name,
        shape,
        ragged_rank=max(rank.int64_value, 0),  # the rows of a ragged matrix are dense
        splits_dtype=DTYPES.get(splits.tensor_dtype_value, dtype_of("bytes")).name,
    )
    return Component(VARIANT_CODE, field)


def _shape(shape: TensorShapeProto) -> Shape | None:
    if shape.unknown_rank:
        return None
    return tuple(None if dim.size == -1 else dim.size for dim in shape.dim)


def _shape_message(shape: Iterable[int | None] | None) -> TensorShapeProto:
    if shape is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in shape])


def _tensor_spec(code: int, shape: Shape | None) -> StructuredValue:
    spec = TensorSpecProto(dtype=code, shape=_shape_message(shape))  # type: ignore[arg-type]
    return StructuredValue(tensor_spec_value=spec)


def serialize_spec(root: Node) -> bytes:
    """For a type made of structs, fields and `NONE` alone."""
    return _describe(root).SerializeToString(deterministic=True)


def _describe(node: Node) -> StructuredValue:
    if isinstance(node, Struct) and node.names is None:
        return _tuple(map(_describe, node.children))
    if isinstance(node, Struct):
        fields = {name: _describe(child) for name, child in node.members.items()}
        return StructuredValue(dict_value={"fields": fields})
    if not isinstance(node, Field):
        return _type_spec(TypeSpecProto.REGISTERED_TYPE_SPEC, _NONE_CLASS, [], 0)
    if node.is_dense:
        return _tensor_spec(node.item.code, node.shape)
    state = [StructuredValue(tensor_shape_value=_shape_message(node.shape)), _dtype(node.dtype)]
    if node.sparse:
        return _type_spec(TypeSpecProto.SPARSE_TENSOR_SPEC, "SparseTensorSpec", state, 3)
    state += [StructuredValue(int64_value=node.ragged_rank), _dtype(node.splits_dtype)]
    return _type_spec(TypeSpecProto.RAGGED_TENSOR_SPEC, "RaggedTensorSpec", state, len(node.parts))


def _dtype(name: str) -> StructuredValue:
    return StructuredValue(tensor_dtype_value=dtype_of(name).code)  # type: ignore[arg-type]


def _tuple(values: Iterable[StructuredValue]) -> StructuredValue:
    return StructuredValue(tuple_value={"values": list(values)})


def _type_spec(
    kind: TypeSpecProto.TypeSpecClass, name: str, state: list[StructuredValue], num_tensors: int
) -> StructuredValue:
    spec = TypeSpecProto(
        type_spec_class=kind,
        type_spec_class_name=name,
        type_state=_tuple(state),
        num_flat_components=num_tensors,
    )
    return StructuredValue(type_spec_value=spec)
