"""Between our columns and pyarrow.

Going in, `sources` opens a stream, `reading` turns its arrays into columns and `tags` restores
what Arrow has no type for. Going out, `standins` gives such types a form that Arrow has, and
`builders` makes the arrays. `origins` remembers which of Arrow's equivalent types a field had.
"""

from snapshot._arrow.data_frames import to_pandas
from snapshot._arrow.exporter import Exporter
from snapshot._arrow.importer import import_batch, import_schema
from snapshot._arrow.metadata import attrs_of, with_attrs
from snapshot._arrow.sources import open_stream

__all__ = [
    "Exporter",
    "attrs_of",
    "import_batch",
    "import_schema",
    "open_stream",
    "to_pandas",
    "with_attrs",
]
