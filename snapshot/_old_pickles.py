"""A pickle names the module of each class in it, and those that a release wrote must still load."""

import sys
from importlib import import_module

_MOVED = {
    "snapshot._formats.native.receipts": "snapshot._formats.native.write.part",
    "snapshot._model.composites": "snapshot._model.python.composites",
    "snapshot._model.dtypes": "snapshot._model.types.dtypes",
    "snapshot._model.schema": "snapshot._model.types.schema",
}


def register_old_modules() -> None:
    for old, new in _MOVED.items():
        sys.modules[old] = import_module(new)
