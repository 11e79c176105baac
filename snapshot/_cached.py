"""A `cached_property` that is safe across a fork.

Python 3.11's holds one lock for all instances while it computes. A child that is forked meanwhile
inherits the lock held, and waits for it for ever. Later versions have no lock.
"""

import functools
import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
