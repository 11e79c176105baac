"""Labels: integers whose field lists their names as `attrs["names"]`."""

from snapshot._model.types import Field
from snapshot._text import quote


def is_label(field: Field) -> bool:
    return field.item.kind == "int" and isinstance(field.attrs.get("names"), list)


def spell_label(field: Field, label: int) -> str:
    """As `1 ('dog')`, or the number alone if it has no name, as -1 often has not."""
    names = field.attrs["names"]
    return f"{label} ({quote(names[label])})" if 0 <= label < len(names) else str(label)
