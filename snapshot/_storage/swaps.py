"""Replacing an object only if nobody else has, in a store that has shown that it can."""

import secrets
from contextlib import suppress
from weakref import WeakKeyDictionary

from pyarrow.fs import FileType

from snapshot._storage.base import STAGING_MARK
from snapshot._storage.retries import is_passing, reason_of
from snapshot._storage.s3_client import S3Client, client_like
from snapshot._storage.stores import Store
from snapshot.errors import UnsupportedError

_trusted_buckets: WeakKeyDictionary[S3Client, set[str]] = WeakKeyDictionary()


def check_swaps(store: Store, key: str) -> None:
    """Raise `UnsupportedError` unless `swap` is safe. That is tried out beside `key`, not on it."""
    client, bucket = client_like(store.filesystem), key.partition("/")[0]
    trusted = _trusted_buckets.setdefault(client, set())
    if bucket in trusted:
        return
    scratch = f"{key}{STAGING_MARK}{secrets.token_hex(8)}"
    try:
        is_trusted = _heeds_conditions(store, client, scratch)
    except Exception as error:
        if is_passing(error):  # which says nothing of what the store can do
            raise
        raise UnsupportedError(f"a conditional write failed ({reason_of(error)})") from None
    finally:
        with suppress(Exception):
            client.delete(scratch)
    if not is_trusted:
        raise UnsupportedError("this store ignores the condition of a conditional write")
    trusted.add(bucket)


def _heeds_conditions(store: Store, client: S3Client, key: str) -> bool:
    first = client.put(key, b"first", None)
    return (
        first is not None
        and store.info(key).type == FileType.File  # so both clients reach the same place
        and client.put(key, b"created again", None) is None
        and client.put(key, b"second", first) is not None
        and client.put(key, b"from a stale version", first) is None
    )


def swap(store: Store, key: str, old: bytes | None, new: bytes) -> bool:
    """As `Folder.swap`. It is safe to repeat, since it first looks at what is there."""
    client = client_like(store.filesystem)
    found, version = client.get(key)
    if found != old:
        return found == new
    return client.put(key, new, version) is not None
