"""The type of a snapshot's records, from its spec, its first record or the caller's schema."""

import warnings
from collections.abc import Sequence

from snapshot._formats.tensorflow.folder_layout import FolderLayout
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.spec.element_spec import NONE, Component, Spec, stored_fields
from snapshot._formats.tensorflow.spec.tensors import parse_tensor
from snapshot._formats.tensorflow.spec.variants import infer_field
from snapshot._model.columns.strings import can_convert_strings
from snapshot._model.types import Field, Node, Struct, Unknown
from snapshot._model.types.dtypes import VARIANT_CODE
from snapshot._model.types.join import check_keys, differs
from snapshot._model.types.mismatch import Mismatch, Path, schema_errors, within
from snapshot.errors import SchemaError, SnapshotError

_SAMPLE_BYTES = 64 << 10
_NO_SAMPLE = "a variant, of a type that no record shows"


def flat_components(layout: FolderLayout) -> list[Component]:
    """Without a spec, nothing promises a shape, and only a variant itself tells what it is."""
    components = [Component.dense(code, None) for code in layout.codes]
    unknown = {n for n, code in enumerate(layout.codes) if code == VARIANT_CODE}
    for n in unknown:
        components[n] = Component(VARIANT_CODE, _NO_SAMPLE)
    for number in range(len(layout.files)) if unknown else ():
        try:
            if block := RecordFile(layout, number, window=_SAMPLE_BYTES, verify=True).read():
                for n in unknown:
                    payload = block.data[block.starts[0, n] : block.stops[0, n]].data
                    content = infer_field(parse_tensor(payload, VARIANT_CODE))
                    components[n] = Component(VARIANT_CODE, content)
                break
        except (SnapshotError, Mismatch):
            continue  # damage is for readers to report
    return components


def as_tuple(components: Sequence[Component]) -> Spec:
    root = Struct(None, tuple(component.node for component in components))
    return Spec(root, {(n,): component for n, component in enumerate(components)})


def with_names(components: Sequence[Component], schema: Node) -> Spec:
    """Give the components the schema's structure, in the order written or else by key."""
    written = dict(stored_fields(schema, by_key=False))
    if len(written) != len(components):
        counts = f"{len(written)} fields, but a record has {len(components)} components"
        raise SchemaError(f"the schema has {counts}")
    by_key = dict(stored_fields(schema, by_key=True))
    specs, refusals = [], []
    for fields in [written] if list(written) == list(by_key) else [written, by_key]:
        paired = zip(fields.items(), components, strict=True)
        named = {path: _assume(component, node) for (path, node), component in paired}
        spec = Spec(_fill(schema, named, ()), named)
        try:
            check_schema(spec.root, schema)
            specs.append(spec)
        except SchemaError as refusal:
            refusals.append(refusal)
    if not specs:
        raise refusals[0]
    if len(specs) > 1:
        warnings.warn(
            "the schema's fields take the components in the order written; if the data set's "
            "elements were dicts, TensorFlow stored them by key, so write the keys sorted",
            stacklevel=5,
        )
    return specs[0]


def _assume(component: Component, node: Node) -> Component:
    if component.content == _NO_SAMPLE and isinstance(node, Field):
        dtype = "bytes" if node.item.is_string else node.dtype
        field = Field(dtype, None, ragged_rank=node.ragged_rank, sparse=node.sparse)
        return Component(component.code, field)
    return component


def _fill(node: Node, components: dict[Path, Component], path: Path) -> Node:
    if not isinstance(node, Struct):
        return components[path].node if path in components else node
    members = node.members.items()
    return Struct(node.names, tuple(_fill(c, components, (*path, key)) for key, c in members))


def check_schema(stored: Node, schema: Node) -> None:
    """A schema may settle sizes and read bytes as text. It never changes a number's dtype."""
    with schema_errors():
        _check(stored, schema)


def _check(stored: Node, given: Node) -> None:
    if isinstance(stored, Struct) and isinstance(given, Struct):
        if (stored.names is None) != (given.names is None):
            raise differs(given, stored)
        check_keys(given.members, stored.members)
        for key, member in given.members.items():
            with within(key):
                _check(stored.members[key], member)
    elif isinstance(stored, Field) and isinstance(given, Field):
        if not _fits(stored, given):
            raise differs(given, stored)
    elif stored != Unknown() and not (stored == NONE and given.nullable):
        raise differs(given, stored)


def _fits(stored: Field, given: Field) -> bool:
    if stored.dtype != given.dtype and not can_convert_strings(stored.item, given.item):
        return False
    if (stored.ragged_rank, stored.sparse) != (given.ragged_rank, given.sparse):
        return False
    if stored.shape is None or given.shape is None:
        return True
    sizes = zip(stored.shape, given.shape, strict=False)
    return len(stored.shape) == len(given.shape) and all(None in s or s[0] == s[1] for s in sizes)
