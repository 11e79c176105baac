from snapshot._proto import native_pb2 as _native_pb2
from snapshot._proto import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SnapshotMetadataRecord(_message.Message):
    __slots__ = ("graph_hash", "run_id", "creation_timestamp", "version", "dtype", "num_elements", "finalized", "checksum", "manifest")
    GRAPH_HASH_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    CREATION_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    NUM_ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    FINALIZED_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    graph_hash: str
    run_id: str
    creation_timestamp: int
    version: int
    dtype: _containers.RepeatedScalarFieldContainer[_tensor_pb2.DataType]
    num_elements: int
    finalized: bool
    checksum: int
    manifest: _native_pb2.Manifest
    def __init__(self, graph_hash: _Optional[str] = ..., run_id: _Optional[str] = ..., creation_timestamp: _Optional[int] = ..., version: _Optional[int] = ..., dtype: _Optional[_Iterable[_Union[_tensor_pb2.DataType, str]]] = ..., num_elements: _Optional[int] = ..., finalized: bool = ..., checksum: _Optional[int] = ..., manifest: _Optional[_Union[_native_pb2.Manifest, _Mapping]] = ...) -> None: ...

class SnapshotRecord(_message.Message):
    __slots__ = ("tensor", "padding")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    tensor: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorProto]
    padding: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, tensor: _Optional[_Iterable[_Union[_tensor_pb2.TensorProto, _Mapping]]] = ..., padding: _Optional[_Iterable[bytes]] = ...) -> None: ...

class SnapshotTensorMetadata(_message.Message):
    __slots__ = ("tensor_metadata", "num_records", "layout", "record_offset", "framing_checksum", "coded_strings", "statistics")
    TENSOR_METADATA_FIELD_NUMBER: _ClassVar[int]
    NUM_RECORDS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    RECORD_OFFSET_FIELD_NUMBER: _ClassVar[int]
    FRAMING_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    CODED_STRINGS_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    tensor_metadata: _containers.RepeatedCompositeFieldContainer[TensorMetadata]
    num_records: int
    layout: bytes
    record_offset: int
    framing_checksum: int
    coded_strings: _containers.RepeatedCompositeFieldContainer[_native_pb2.CodedStrings]
    statistics: _containers.RepeatedCompositeFieldContainer[_native_pb2.FieldStatistics]
    def __init__(self, tensor_metadata: _Optional[_Iterable[_Union[TensorMetadata, _Mapping]]] = ..., num_records: _Optional[int] = ..., layout: _Optional[bytes] = ..., record_offset: _Optional[int] = ..., framing_checksum: _Optional[int] = ..., coded_strings: _Optional[_Iterable[_Union[_native_pb2.CodedStrings, _Mapping]]] = ..., statistics: _Optional[_Iterable[_Union[_native_pb2.FieldStatistics, _Mapping]]] = ...) -> None: ...

class TensorMetadata(_message.Message):
    __slots__ = ("tensor_shape", "tensor_size_bytes", "dtype", "pages")
    TENSOR_SHAPE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    tensor_shape: _tensor_pb2.TensorShapeProto
    tensor_size_bytes: int
    dtype: _tensor_pb2.DataType
    pages: _native_pb2.Pages
    def __init__(self, tensor_shape: _Optional[_Union[_tensor_pb2.TensorShapeProto, _Mapping]] = ..., tensor_size_bytes: _Optional[int] = ..., dtype: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., pages: _Optional[_Union[_native_pb2.Pages, _Mapping]] = ...) -> None: ...

class DistributedSnapshotMetadata(_message.Message):
    __slots__ = ("element_spec", "compression")
    ELEMENT_SPEC_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    element_spec: bytes
    compression: str
    def __init__(self, element_spec: _Optional[bytes] = ..., compression: _Optional[str] = ...) -> None: ...
