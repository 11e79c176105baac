"""The requests with a condition that pyarrow cannot make, sent by boto3 to the same store."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from snapshot.errors import UnsupportedError

# 409 answers one of two conditional writes that overlap.
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_NOT_FOUND, _PRECONDITION_FAILED = 404, 412
_DEFAULT_TIMEOUT_SECONDS = 60
# The keys of pyarrow's `default_metadata`, as boto3 names them.
_UPLOAD_OPTIONS = {
    b"ACL": "ACL",
    b"Cache-Control": "CacheControl",
    b"Content-Language": "ContentLanguage",
    b"Content-Type": "ContentType",
    b"Expires": "Expires",
}


class _Settings(NamedTuple):
    endpoint: str | None
    is_secure: bool
    region: str
    is_virtual_hosted: bool
    keys: tuple[str | None, str | None, str | None]  # or else AWS's usual sources
    is_anonymous: bool
    proxy: str | None
    certificates: str | None
    connect_seconds: float
    read_seconds: float
    upload_options: tuple[tuple[str, str], ...]


class S3Client:
    """Each method makes one request. Keys start with their bucket."""

    def __init__(self, settings: _Settings) -> None:
        self._client = _connect(settings)
        self._upload_options = dict(settings.upload_options)

    def get(self, key: str) -> tuple[bytes, str] | tuple[None, None]:
        """An object's contents and their version."""
        try:
            with _as_os_errors():
                reply = self._client.get_object(**_address(key))
                return reply["Body"].read(), reply["ETag"]
        except FileNotFoundError:
            return None, None

    def put(self, key: str, data: bytes, version: str | None) -> str | None:
        """Replace that version, or with None create. Returns the new one, or None if refused."""
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        options = _address(key) | self._upload_options | condition
        try:
            with _as_os_errors():
                return str(self._client.put_object(Body=data, **options)["ETag"])
        except FileExistsError:
            return None
        except FileNotFoundError:
            if version is None:  # then it is the bucket that is missing
                raise
            return None

    def delete(self, key: str) -> None:
        with _as_os_errors():
            self._client.delete_object(**_address(key))


def client_like(filesystem: Any) -> S3Client:
    """A client with the settings of a pyarrow file system, or an error that says why not."""
    if filesystem.type_name != "s3":
        raise UnsupportedError("conditional writes need S3, through pyarrow's S3FileSystem")
    return _client_for(_settings_of(filesystem), os.getpid())


@lru_cache(maxsize=16)
def _client_for(settings: _Settings, process_id: int) -> S3Client:
    """A client is slow to make, and a forked child must not use its parent's connections."""
    return S3Client(settings)


def _settings_of(filesystem: Any) -> _Settings:
    _, (options,) = filesystem.__reduce__()  # pyarrow shows them in no other way
    if options["role_arn"]:
        raise UnsupportedError("conditional writes cannot use role_arn; assume it in a profile")
    endpoint, metadata = options["endpoint_override"], options["default_metadata"] or {}
    if endpoint and "://" not in endpoint:
        endpoint = f"{options['scheme']}://{endpoint}"
    return _Settings(
        endpoint=endpoint or None,
        is_secure=options["scheme"] == "https",
        region=filesystem.region,
        is_virtual_hosted=not endpoint or options["force_virtual_addressing"],
        keys=(options["access_key"], options["secret_key"], options["session_token"] or None),
        is_anonymous=options["anonymous"],
        proxy=_proxy_url(**options["proxy_options"]),
        certificates=options["tls_ca_file_path"] or None,
        connect_seconds=_timeout(options["connect_timeout"]),
        read_seconds=_timeout(options["request_timeout"]),
        upload_options=tuple(
            (name, metadata[key].decode())
            for key, name in _UPLOAD_OPTIONS.items()
            if key in metadata
        ),
    )


def _proxy_url(scheme: str, host: str, port: int, username: str, password: str) -> str | None:
    if not host:
        return None
    credentials = f"{quote(username, safe='')}:{quote(password, safe='')}@" if username else ""
    return f"{scheme}://{credentials}{host}{f':{port}' if port > 0 else ''}"


def _timeout(seconds: float) -> float:
    return seconds if seconds > 0 else _DEFAULT_TIMEOUT_SECONDS


def _connect(settings: _Settings) -> Any:
    try:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
    except ImportError:
        advice = "pip install 'tensor-snapshot[s3]'"
        raise UnsupportedError(f"conditional writes need the 's3' extra: {advice}") from None

    # All that chooses a host is stated, so that boto3's own configuration cannot.
    def connect(*, ignores_configured_endpoint: bool) -> Any:
        config = Config(
            ignore_configured_endpoint_urls=ignores_configured_endpoint,
            defaults_mode="legacy",
            use_dualstack_endpoint=False,
            use_fips_endpoint=False,
            s3={
                "addressing_style": "virtual" if settings.is_virtual_hosted else "path",
                "use_accelerate_endpoint": False,
                "us_east_1_regional_endpoint": "regional",
            },
            proxies=dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else {},
            signature_version=UNSIGNED if settings.is_anonymous else "s3v4",
            connect_timeout=settings.connect_seconds,
            read_timeout=settings.read_seconds,
            retries={"total_max_attempts": 1},
            # Many stores know nothing of the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return boto3.Session(*settings.keys, region_name=settings.region).client(
            "s3",
            endpoint_url=settings.endpoint,
            use_ssl=settings.is_secure,
            verify=settings.certificates,
            config=config,
        )

    try:
        client = connect(ignores_configured_endpoint=True)
        configured = client if settings.endpoint else connect(ignores_configured_endpoint=False)
    except (BotoCoreError, ValueError) as error:
        kind = type(error).__name__  # its text may quote a secret
        raise UnsupportedError(f"boto3 cannot be set up for conditional writes ({kind})") from None
    if configured.meta.endpoint_url != client.meta.endpoint_url:
        # Whether pyarrow heeds that setting depends on the AWS library that it was built with.
        reason = "conditional writes need the configured AWS endpoint given as endpoint_override"
        raise UnsupportedError(reason)
    return client


def _address(key: str) -> dict[str, str]:
    bucket, _, name = key.partition("/")
    return {"Bucket": bucket, "Key": name}


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """So that a passing fault is told from a lasting one as for any other client."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status in _PASSING_STATUSES or error.response["Error"].get("Code") == "RequestTimeout":
            raise ConnectionError(str(error)) from error
        codes = {_NOT_FOUND: errno.ENOENT, _PRECONDITION_FAILED: errno.EEXIST}
        raise OSError(codes.get(status), str(error)) from error
    except exceptions.SSLError:
        raise
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
    ) as error:
        raise ConnectionError(str(error)) from error
