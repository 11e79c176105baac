"""The settings of tf.data's service, applied to a build."""

import os
import re
import warnings
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from snapshot._api.options import whole_number
from snapshot._proto import service_config_pb2
from snapshot._storage.urls import without_credentials
from snapshot._text import escape, quote

NEVER = -1

_MAX_PORT = 65535
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]\s]+)\]|(?P<name>[^:/\s]+)):(?P<port>[0-9]{1,5}|%port%)")
_CLIENT_SCHEME = "ray://"


def split_address(name: str, address: str, *, any_port: bool = False) -> tuple[str, int]:
    """The host and the port, which is 0 for `%port%`."""
    if match := _ADDRESS.fullmatch(address):
        port = 0 if match["port"] == "%port%" else int(match["port"])
        if port <= _MAX_PORT and (port or any_port):
            return match["ipv6"] or match["name"], port
    forms = "'HOST:PORT' or 'HOST:%port%'" if any_port else "'HOST:PORT' or 'ray://HOST:PORT'"
    raise ValueError(f"{name} is {forms}, not {quote(address)}")


@dataclass(frozen=True, kw_only=True)
class _Config:
    port: int = 0
    protocol: str = "grpc"

    _message_type: ClassVar[type[Message]]

    def __post_init__(self) -> None:
        self._set("port", whole_number("port", self.port, most=_MAX_PORT))
        if self.protocol != "grpc":
            raise ValueError(f"protocol can only be 'grpc', not {quote(self.protocol)}")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Load the binary form of the message, ours or TensorFlow's."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"from_bytes takes bytes, not {quote(data)}")
        try:
            return cls._from_message(cls._message_type.FromString(bytes(data)))
        except DecodeError as error:
            raise ValueError(f"these bytes are not a {cls.__name__}: {error}") from None

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Load the message in protobuf's text format."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"from_text takes the text itself, not {quote(text)}")
        try:
            return cls._from_message(text_format.Parse(text, cls._message_type()))
        except text_format.ParseError as error:
            raise ValueError(f"this text is not a {cls.__name__}: {escape(str(error))}") from None

    def to_bytes(self) -> bytes:
        """The binary form, which TensorFlow parses."""
        return self._to_message().SerializeToString()

    def to_text(self) -> str:
        """The message in protobuf's text format."""
        return text_format.MessageToString(self._to_message())

    @classmethod
    def _from_message(cls, message: Message) -> Self:
        ours = {field.name for field in fields(cls)}
        given = {field.name: value for field, value in message.ListFields()}
        unused = [name for name in given if name not in ours]
        unknown = UnknownFieldSet(message)
        unused += sorted({f"field {unknown[n].field_number}" for n in range(len(unknown))})
        if unused:
            warnings.warn(f"a build makes no use of {', '.join(unused)}", stacklevel=3)
        return cls(**{name: value for name, value in given.items() if name in ours})

    def _to_message(self) -> Message:
        return self._message_type(**vars(self))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_text(self, name: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, str | None):
            raise TypeError(f"{name} is a str, not {quote(value)}")
        self._set(name, value or None)

    def _check_duration(self, name: str, least: int = 0) -> None:
        # In the message 0 means "the default", so TensorFlow too stores an explicit 0 as 1.
        if (value := getattr(self, name)) is not None:
            self._set(name, whole_number(name, value, least=least) or 1)


@dataclass(frozen=True, kw_only=True)
class DispatcherConfig(_Config):
    """Settings for a build's driver, and for the head of its Ray cluster.

    Args:
        port: The head's port; 0 for any.
        protocol: Only "grpc".
        work_dir: A folder or URL for the build's state. Only the driver needs to reach it.
        fault_tolerant_mode: Keep finished splits, so that the same build run again skips them.
        job_gc_check_interval_ms: How often a build looks for abandoned ones; 10 minutes by default.
        job_gc_timeout_ms: How long a build must have been unused to be collected; a day by
            default, -1 for never.
    """

    work_dir: str | os.PathLike[str] | None = None
    fault_tolerant_mode: bool = False
    job_gc_check_interval_ms: int | None = None
    job_gc_timeout_ms: int | None = None

    _message_type = service_config_pb2.DispatcherConfig

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.work_dir, os.PathLike):
            self._set("work_dir", os.fsdecode(self.work_dir))
        self._check_text("work_dir")
        if not isinstance(self.fault_tolerant_mode, bool):
            raise TypeError(f"fault_tolerant_mode is a bool, not {quote(self.fault_tolerant_mode)}")
        if self.fault_tolerant_mode and self.work_dir is None:
            raise ValueError("fault_tolerant_mode needs a work_dir to keep the build's state in")
        self._check_duration("job_gc_check_interval_ms")
        self._check_duration("job_gc_timeout_ms", least=NEVER)

    def __repr__(self) -> str:
        shown = vars(self) | {"work_dir": self.work_dir and without_credentials(str(self.work_dir))}
        return f"DispatcherConfig({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    def ray_start_args(self) -> list[str]:
        """The arguments of `ray start` for the head."""
        return ["--head", f"--port={self.port}"]


@dataclass(frozen=True, kw_only=True)
class WorkerConfig(_Config):
    """Settings for a build's workers, and for the other nodes of its Ray cluster.

    Args:
        port: The node's port; 0 for any.
        protocol: Only "grpc".
        dispatcher_address: The cluster to connect to: "HOST:PORT", or "ray://HOST:PORT".
        worker_address: Where others reach the node: "HOST:PORT", or "HOST:%port%".
        heartbeat_interval_ms: How often a worker reports its progress; 5 seconds by default.
        dispatcher_timeout_ms: How long to keep trying to connect; an hour by default.
    """

    dispatcher_address: str | None = None
    worker_address: str | None = None
    heartbeat_interval_ms: int | None = None
    dispatcher_timeout_ms: int | None = None

    _message_type = service_config_pb2.WorkerConfig

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_text("dispatcher_address")
        self._check_text("worker_address")
        self._check_duration("heartbeat_interval_ms")
        self._check_duration("dispatcher_timeout_ms")
        self._head()
        self._node()

    def ray_start_args(self) -> list[str]:
        """The arguments of `ray start` for a node that joins the head."""
        if self.dispatcher_address is None or self.dispatcher_address.startswith(_CLIENT_SCHEME):
            raise ValueError("a node needs the head's 'HOST:PORT' as its dispatcher_address")
        host, port = self._node()
        arguments = [f"--address={self.dispatcher_address}", f"--node-manager-port={port}"]
        return arguments if host is None else [*arguments, f"--node-ip-address={host}"]

    def _head(self) -> tuple[str, int] | None:
        if self.dispatcher_address is None:
            return None
        address = self.dispatcher_address.removeprefix(_CLIENT_SCHEME)
        return split_address("dispatcher_address", address)

    def _node(self) -> tuple[str | None, int]:
        if self.worker_address is None:
            return None, self.port
        host, port = split_address("worker_address", self.worker_address, any_port=True)
        if port and self.port and port != self.port:
            reason = "a Ray node is reached at the port that it binds"
            raise ValueError(f"worker_address has port {port}, but port is {self.port}; {reason}")
        return host, port or self.port
