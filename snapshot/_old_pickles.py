"""A pickle names the module of each class in it, and those that a release wrote must still load."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_MOVED = {
    "snapshot._formats.native.receipts": "snapshot._formats.native.write.part",
    "snapshot._model.composites": "snapshot._model.python.composites",
    "snapshot._model.dtypes": "snapshot._model.types.dtypes",
    "snapshot._model.schema": "snapshot._model.types.schema",
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that look through `sys.modules` should load nothing
            raise AttributeError(name)
        return getattr(import_module(_MOVED[self.__name__]), name)


def register_old_modules() -> None:
    for old in _MOVED:
        sys.modules[old] = _MovedModule(old)
