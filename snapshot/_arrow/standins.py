"""Fields that Arrow has no type for, each as a simpler type that holds the same values.

A stand-in may need a stand-in itself: a sparse bfloat16 tensor is a struct, whose values are a
list, whose items are float32. Every form that this ends in survives Parquet.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from snapshot._arrow.buffers import MAX_INT32
from snapshot._arrow.lists import as_lists, as_tensors, row_of
from snapshot._arrow.scalars import has_arrow_type, time_dtype
from snapshot._arrow.widening import narrow, widen, wider_dtype
from snapshot._model.columns import (
    Column,
    Group,
    Lists,
    array_of,
    children_of,
    even_offsets,
    expand_ranges,
    items_of,
    lists_of,
    offsets_of,
    runs_of,
)
from snapshot._model.columns.check import check_column
from snapshot._model.columns.layout import Tensors, fit_shapes, pack_tensors, unpack_tensors
from snapshot._model.columns.lengths import lengths_of
from snapshot._model.columns.numbers import convert
from snapshot._model.types import MAX_RANK, Field, ListOf, Node, Struct, with_nullable
from snapshot._model.types.dtypes import NUMBERS, Array, DType
from snapshot._model.types.mismatch import Mismatch


@dataclass(frozen=True)
class StandIn:
    node: Node
    lower: Callable[[Column], Column]  # the field's column as one of `node`
    lift: Callable[[Column], Column]  # and back, or a `Mismatch`
    like: pa.DataType | None = None  # where Arrow's type is not the default for `node`


@lru_cache(maxsize=1024)
def stand_in(field: Field) -> StandIn | None:
    """None if the field is a scalar, a list of numbers or a `fixed_shape_tensor` as it is."""
    if field.sparse:
        return _sparse(field)
    if field.ragged_rank:
        return _ragged(field)
    if field.shape == (None,):
        return _vector(field)
    if not _suits_fixed_shape_tensor(field):
        return _sized_vector(field) if len(field.shape or ()) == 1 else _data_and_shape(field)
    if field.item.kind == "complex":
        return _complex(field)
    if has_arrow_type(field.item):
        return None
    wide = Field(wider_dtype(field.item).name, field.shape)
    return StandIn(wide, partial(widen, dtype=field.item), partial(narrow, dtype=field.item))


def lift(target: Node, found: Node, column: Column) -> Column:
    """A column read from Arrow as one of the type that it stands in for, or a `Mismatch`."""
    if found.nullable:
        return _lift_nat(target, with_nullable(found, False), lists_of(column))
    if isinstance(target, Field) and (standing := stand_in(target)):
        return standing.lift(lift(standing.node, found, column))
    if isinstance(target, Field) and target.item.unit and isinstance(found, Field):
        return _lift_times(target, found, column)
    if target == found:
        return column
    if isinstance(target, Struct) and isinstance(found, Struct) and target.names == found.names:
        return Group(tuple(map(lift, target.children, found.children, children_of(column))))
    if isinstance(target, ListOf) and (row := row_of(found)):
        lists = as_lists(found, column)
        return Lists(lists.offsets, lift(target.item, row, lists.items))
    raise _disagrees()


def has_nat(node: Node) -> bool:
    """Whether a value can be NaT, which Arrow has only a null for."""
    return isinstance(node, Field) and node.shape == () and node.is_dense and bool(node.item.unit)


def _disagrees() -> Mismatch:
    return Mismatch("the Arrow data is not what its metadata describes")


def _lift_nat(target: Node, found: Node, column: Lists) -> Column:
    if not (isinstance(target, Field) and has_nat(target)):
        raise _disagrees()
    times = np.full(len(column), "NaT", target.item.numpy)
    times[np.diff(column.offsets) > 0] = array_of(lift(target, found, column.items))
    return times


def _lift_times(target: Field, found: Field, column: Column) -> Column:
    dtypes = [target.item]
    if _parquet_changes_unit(target.item):
        dtypes.append(time_dtype(target.item, "ms"))
    if found.shape != target.shape or found.item not in dtypes:
        raise _disagrees()
    return convert(array_of(column), found.item, target.item)


def _parquet_changes_unit(dtype: DType) -> bool:
    return dtype.unit == "s" and dtype.kind != "timedelta"


def _suits_fixed_shape_tensor(field: Field) -> bool:
    if not field.fixed_shape:
        return field.shape == ()
    shape = (*field.fixed_shape, 2) if field.item.kind == "complex" else field.fixed_shape
    return (
        0 < math.prod(shape) <= MAX_INT32  # Parquet cannot read back one of no items
        and len(shape) <= MAX_RANK
        and not _parquet_changes_unit(field.item)  # it would drop the shape with it
        and field.item.kind != "time"  # its NaT must be a null, which a tensor has no place for
    )


def _same(column: Column) -> Column:
    return column


def _vector(field: Field) -> StandIn | None:
    if field.item.is_number and has_arrow_type(field.item):
        return None
    if field.item.kind != "complex":
        return StandIn(ListOf(Field(field.dtype)), _same, _same)
    pairs = ListOf(Field(_part_dtype(field.item), (2,)))
    return StandIn(pairs, partial(_map_items, _split_complex), partial(_map_items, _join_complex))


def _map_items(function: Callable[[Column], Column], column: Column) -> Lists:
    lists = lists_of(column)
    return Lists(lists.offsets, function(lists.items))


def _sized_vector(field: Field) -> StandIn:
    vector = Field(field.dtype, (None,))
    return StandIn(vector, partial(as_lists, field), lambda rows: as_tensors(field, lists_of(rows)))


def _complex(field: Field) -> StandIn:
    part = _part_dtype(field.item)
    if field.shape:
        return StandIn(Field(part, (*field.shape, 2)), _split_complex, _join_complex)
    return StandIn(
        Struct(("real", "imag"), (Field(part), Field(part))),
        lambda numbers: Group((array_of(numbers).real, array_of(numbers).imag)),
        lambda parts: _join_complex(np.stack([*map(array_of, children_of(parts))], axis=-1)),
    )


def _part_dtype(dtype: DType) -> str:
    return "float32" if dtype.name == "complex64" else "float64"


def _split_complex(column: Column) -> Array:
    numbers = array_of(column)
    return numbers[..., None].view(numbers.real.dtype)


def _join_complex(column: Column) -> Array:
    pairs = np.ascontiguousarray(array_of(column))
    return pairs.view(f"c{2 * pairs.itemsize}")[..., 0]


def _data_and_shape(field: Field) -> StandIn:
    sizes, like = Field("int64", (None,)), None
    if field.shape is not None:
        is_small = all((size or 0) <= MAX_INT32 for size in field.shape)
        sizes = Field("int32" if is_small else "int64", (len(field.shape),))
        like = pa.struct(
            {"shape": pa.list_(pa.from_numpy_dtype(sizes.item.numpy), len(field.shape))}
        )

    def lower(column: Column) -> Column:
        tensors = unpack_tensors(field, column)
        shapes = tensors.shapes
        if isinstance(shapes, np.ndarray):
            if sizes.dtype == "int32" and shapes.max(initial=0) > MAX_INT32:
                raise Mismatch("a size past 2**31 - 1 reaches Arrow only where the rank is unknown")
            shapes = shapes.astype(sizes.item.numpy)
        return Group((Lists(tensors.offsets, tensors.items), shapes))

    def lift_(column: Column) -> Column:
        data, shapes = lists_of(children_of(column)[0]), items_of(children_of(column)[1])
        if isinstance(shapes, np.ndarray):
            shapes = shapes.astype(np.int64)
        shapes = fit_shapes(field, shapes)
        varying = Field(field.dtype, field.shape and (None,) * len(field.shape))
        tensors = Tensors(shapes, data.offsets, items_of(data.items))
        check_column(varying, Group((shapes, data)))
        return pack_tensors(field, tensors)

    return StandIn(
        Struct(("data", "shape"), (Field(field.dtype, (None,)), sizes)), lower, lift_, like
    )


def _sparse(field: Field) -> StandIn:
    def lower(column: Column) -> Column:
        indices, values, dense_shapes = children_of(column)
        cells = unpack_tensors(field.parts[0], indices)
        counts, ranks = array_of(cells.shapes).T
        coordinates = Lists(offsets_of(np.repeat(ranks, counts)), cells.items)
        return Group((Lists(lists_of(values).offsets, coordinates), values, dense_shapes))

    def lift_(column: Column) -> Column:
        indices, values, dense_shapes = map(lists_of, children_of(column))
        coordinates = lists_of(indices.items)
        counts, ranks = np.diff(indices.offsets), np.diff(dense_shapes.offsets)
        if (np.diff(coordinates.offsets) != np.repeat(ranks, counts)).any():
            raise _disagrees()
        cells = Lists(offsets_of(counts * ranks), coordinates.items)
        parts = Group((np.stack([counts, ranks], axis=1), cells)), values, dense_shapes
        return _checked(field, Group(parts))

    members: tuple[Node, ...] = ListOf(Field("int64", (None,))), *field.parts[1:]
    return StandIn(Struct(("indices", "values", "dense_shape"), members), lower, lift_)


def _ragged(field: Field) -> StandIn:
    node = row_of(field.parts[0])
    if node is None:  # nested lists would lose the inner sizes of a tensor without values
        names = "flat_values", *(f"row_splits_{level}" for level in range(field.ragged_rank))
        return StandIn(Struct(names, field.parts), _same, partial(_checked, field))
    for _ in range(field.ragged_rank + 1):
        node = ListOf(node)
    return StandIn(node, partial(_nest_ragged, field), partial(_split_ragged, field))


def _nest_ragged(field: Field, column: Column) -> Column:
    values, *others = children_of(column)
    levels = list(map(runs_of, others))
    nested = as_lists(field.parts[0], values).items
    for splits in reversed(levels):
        # The step from one record's last split to the next one's first is not a row.
        nested = Lists(
            offsets_of(np.delete(np.diff(splits.items), splits.offsets[1:-1] - 1)), nested
        )
    return Lists(levels[0].offsets - even_offsets(len(column), 1), nested)


def _split_ragged(field: Field, column: Column) -> Column:
    nested = lists_of(column)
    bounds, levels = nested.offsets, []
    for _ in range(field.ragged_rank):
        nested = lists_of(nested.items)
        counts = np.diff(bounds) + 1
        splits = nested.offsets[expand_ranges(bounds[:-1], counts)]
        bounds = nested.offsets[bounds]
        splits -= np.repeat(bounds[:-1], counts)
        splits = convert(splits, NUMBERS["int64"], NUMBERS[field.splits_dtype])
        levels.append(Lists(offsets_of(counts), splits))
    return _checked(
        field, Group((as_tensors(field.parts[0], Lists(bounds, nested.items)), *levels))
    )


def _checked(field: Field, parts: Column) -> Column:
    check_column(with_nullable(field, False), parts)
    num_rows = field.shape[0] if field.ragged_rank and field.shape else None
    if num_rows is not None and (lengths_of(field, parts) != num_rows).any():
        raise _disagrees()
    return parts
