from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DeploymentMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DEPLOYMENT_MODE_UNSPECIFIED: _ClassVar[DeploymentMode]
    DEPLOYMENT_MODE_COLOCATED: _ClassVar[DeploymentMode]
    DEPLOYMENT_MODE_REMOTE: _ClassVar[DeploymentMode]
    DEPLOYMENT_MODE_HYBRID: _ClassVar[DeploymentMode]
DEPLOYMENT_MODE_UNSPECIFIED: DeploymentMode
DEPLOYMENT_MODE_COLOCATED: DeploymentMode
DEPLOYMENT_MODE_REMOTE: DeploymentMode
DEPLOYMENT_MODE_HYBRID: DeploymentMode

class DispatcherConfig(_message.Message):
    __slots__ = ("port", "protocol", "work_dir", "fault_tolerant_mode", "job_gc_check_interval_ms", "job_gc_timeout_ms", "worker_addresses", "client_timeout_ms", "deployment_mode", "worker_timeout_ms", "gc_dynamic_sharding_jobs", "worker_max_concurrent_snapshots")
    PORT_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    WORK_DIR_FIELD_NUMBER: _ClassVar[int]
    FAULT_TOLERANT_MODE_FIELD_NUMBER: _ClassVar[int]
    JOB_GC_CHECK_INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    JOB_GC_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    WORKER_ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    CLIENT_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_MODE_FIELD_NUMBER: _ClassVar[int]
    WORKER_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    GC_DYNAMIC_SHARDING_JOBS_FIELD_NUMBER: _ClassVar[int]
    WORKER_MAX_CONCURRENT_SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    port: int
    protocol: str
    work_dir: str
    fault_tolerant_mode: bool
    job_gc_check_interval_ms: int
    job_gc_timeout_ms: int
    worker_addresses: _containers.RepeatedScalarFieldContainer[str]
    client_timeout_ms: int
    deployment_mode: DeploymentMode
    worker_timeout_ms: int
    gc_dynamic_sharding_jobs: bool
    worker_max_concurrent_snapshots: int
    def __init__(self, port: _Optional[int] = ..., protocol: _Optional[str] = ..., work_dir: _Optional[str] = ..., fault_tolerant_mode: bool = ..., job_gc_check_interval_ms: _Optional[int] = ..., job_gc_timeout_ms: _Optional[int] = ..., worker_addresses: _Optional[_Iterable[str]] = ..., client_timeout_ms: _Optional[int] = ..., deployment_mode: _Optional[_Union[DeploymentMode, str]] = ..., worker_timeout_ms: _Optional[int] = ..., gc_dynamic_sharding_jobs: bool = ..., worker_max_concurrent_snapshots: _Optional[int] = ...) -> None: ...

class WorkerConfig(_message.Message):
    __slots__ = ("port", "protocol", "dispatcher_address", "worker_address", "heartbeat_interval_ms", "dispatcher_timeout_ms", "data_transfer_protocol", "data_transfer_address", "shutdown_quiet_period_ms", "worker_tags", "cross_trainer_cache_size_bytes", "snapshot_max_chunk_size_bytes", "data_transfer_port")
    PORT_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    DISPATCHER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    WORKER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    DISPATCHER_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    DATA_TRANSFER_PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    DATA_TRANSFER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_QUIET_PERIOD_MS_FIELD_NUMBER: _ClassVar[int]
    WORKER_TAGS_FIELD_NUMBER: _ClassVar[int]
    CROSS_TRAINER_CACHE_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_MAX_CHUNK_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DATA_TRANSFER_PORT_FIELD_NUMBER: _ClassVar[int]
    port: int
    protocol: str
    dispatcher_address: str
    worker_address: str
    heartbeat_interval_ms: int
    dispatcher_timeout_ms: int
    data_transfer_protocol: str
    data_transfer_address: str
    shutdown_quiet_period_ms: int
    worker_tags: _containers.RepeatedScalarFieldContainer[str]
    cross_trainer_cache_size_bytes: int
    snapshot_max_chunk_size_bytes: int
    data_transfer_port: int
    def __init__(self, port: _Optional[int] = ..., protocol: _Optional[str] = ..., dispatcher_address: _Optional[str] = ..., worker_address: _Optional[str] = ..., heartbeat_interval_ms: _Optional[int] = ..., dispatcher_timeout_ms: _Optional[int] = ..., data_transfer_protocol: _Optional[str] = ..., data_transfer_address: _Optional[str] = ..., shutdown_quiet_period_ms: _Optional[int] = ..., worker_tags: _Optional[_Iterable[str]] = ..., cross_trainer_cache_size_bytes: _Optional[int] = ..., snapshot_max_chunk_size_bytes: _Optional[int] = ..., data_transfer_port: _Optional[int] = ...) -> None: ...
