from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Schema(_message.Message):
    __slots__ = ("nodes", "names_checksum")
    NODES_FIELD_NUMBER: _ClassVar[int]
    NAMES_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    names_checksum: int
    def __init__(self, nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., names_checksum: _Optional[int] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("kind", "name", "nullable", "num_children", "dtype", "shape", "unknown_rank", "ragged_rank", "splits_dtype", "arrow_type", "arrow_dictionaries", "attrs_json")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[Node.Kind]
        DICT: _ClassVar[Node.Kind]
        TUPLE: _ClassVar[Node.Kind]
        LIST: _ClassVar[Node.Kind]
        DENSE: _ClassVar[Node.Kind]
        RAGGED: _ClassVar[Node.Kind]
        SPARSE: _ClassVar[Node.Kind]
    UNKNOWN: Node.Kind
    DICT: Node.Kind
    TUPLE: Node.Kind
    LIST: Node.Kind
    DENSE: Node.Kind
    RAGGED: Node.Kind
    SPARSE: Node.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NULLABLE_FIELD_NUMBER: _ClassVar[int]
    NUM_CHILDREN_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_RANK_FIELD_NUMBER: _ClassVar[int]
    RAGGED_RANK_FIELD_NUMBER: _ClassVar[int]
    SPLITS_DTYPE_FIELD_NUMBER: _ClassVar[int]
    ARROW_TYPE_FIELD_NUMBER: _ClassVar[int]
    ARROW_DICTIONARIES_FIELD_NUMBER: _ClassVar[int]
    ATTRS_JSON_FIELD_NUMBER: _ClassVar[int]
    kind: Node.Kind
    name: str
    nullable: bool
    num_children: int
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    unknown_rank: bool
    ragged_rank: int
    splits_dtype: str
    arrow_type: bytes
    arrow_dictionaries: bytes
    attrs_json: str
    def __init__(self, kind: _Optional[_Union[Node.Kind, str]] = ..., name: _Optional[str] = ..., nullable: bool = ..., num_children: _Optional[int] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., unknown_rank: bool = ..., ragged_rank: _Optional[int] = ..., splits_dtype: _Optional[str] = ..., arrow_type: _Optional[bytes] = ..., arrow_dictionaries: _Optional[bytes] = ..., attrs_json: _Optional[str] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("required_features", "schema", "attrs_json", "shards", "jobs", "lineage", "writer_features", "commit", "edits", "tags")
    REQUIRED_FEATURES_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    ATTRS_JSON_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    WRITER_FEATURES_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    required_features: _containers.RepeatedScalarFieldContainer[str]
    schema: Schema
    attrs_json: str
    shards: _containers.RepeatedCompositeFieldContainer[Shard]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    lineage: Lineage
    writer_features: _containers.RepeatedScalarFieldContainer[str]
    commit: Commit
    edits: Edits
    tags: _containers.RepeatedCompositeFieldContainer[Tag]
    def __init__(self, required_features: _Optional[_Iterable[str]] = ..., schema: _Optional[_Union[Schema, _Mapping]] = ..., attrs_json: _Optional[str] = ..., shards: _Optional[_Iterable[_Union[Shard, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., lineage: _Optional[_Union[Lineage, _Mapping]] = ..., writer_features: _Optional[_Iterable[str]] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ..., edits: _Optional[_Union[Edits, _Mapping]] = ..., tags: _Optional[_Iterable[_Union[Tag, _Mapping]]] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ("timestamp", "operation", "message")
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    timestamp: int
    operation: str
    message: str
    def __init__(self, timestamp: _Optional[int] = ..., operation: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Edits(_message.Message):
    __slots__ = ("field_maps", "block_record_bytes", "num_deleted")
    FIELD_MAPS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_RECORD_BYTES_FIELD_NUMBER: _ClassVar[int]
    NUM_DELETED_FIELD_NUMBER: _ClassVar[int]
    field_maps: _containers.RepeatedCompositeFieldContainer[FieldMap]
    block_record_bytes: int
    num_deleted: int
    def __init__(self, field_maps: _Optional[_Iterable[_Union[FieldMap, _Mapping]]] = ..., block_record_bytes: _Optional[int] = ..., num_deleted: _Optional[int] = ...) -> None: ...

class FieldMap(_message.Message):
    __slots__ = ("names", "stored_names", "has_unused")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    STORED_NAMES_FIELD_NUMBER: _ClassVar[int]
    HAS_UNUSED_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    stored_names: _containers.RepeatedScalarFieldContainer[str]
    has_unused: bool
    def __init__(self, names: _Optional[_Iterable[str]] = ..., stored_names: _Optional[_Iterable[str]] = ..., has_unused: bool = ...) -> None: ...

class Deletions(_message.Message):
    __slots__ = ("name", "offset", "size_bytes", "checksum", "num_rows")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    NUM_ROWS_FIELD_NUMBER: _ClassVar[int]
    name: str
    offset: int
    size_bytes: int
    checksum: int
    num_rows: int
    def __init__(self, name: _Optional[str] = ..., offset: _Optional[int] = ..., size_bytes: _Optional[int] = ..., checksum: _Optional[int] = ..., num_rows: _Optional[int] = ...) -> None: ...

class Tag(_message.Message):
    __slots__ = ("name", "revision")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    name: str
    revision: int
    def __init__(self, name: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class Difference(_message.Message):
    __slots__ = ("lineage", "checksum", "frame")
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    lineage: Lineage
    checksum: int
    frame: bytes
    def __init__(self, lineage: _Optional[_Union[Lineage, _Mapping]] = ..., checksum: _Optional[int] = ..., frame: _Optional[bytes] = ...) -> None: ...

class Shard(_message.Message):
    __slots__ = ("name", "size_bytes", "num_records", "checksum", "index_offset", "raw_bytes", "field_map", "deletions")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    NUM_RECORDS_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    INDEX_OFFSET_FIELD_NUMBER: _ClassVar[int]
    RAW_BYTES_FIELD_NUMBER: _ClassVar[int]
    FIELD_MAP_FIELD_NUMBER: _ClassVar[int]
    DELETIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    size_bytes: int
    num_records: int
    checksum: int
    index_offset: int
    raw_bytes: int
    field_map: int
    deletions: Deletions
    def __init__(self, name: _Optional[str] = ..., size_bytes: _Optional[int] = ..., num_records: _Optional[int] = ..., checksum: _Optional[int] = ..., index_offset: _Optional[int] = ..., raw_bytes: _Optional[int] = ..., field_map: _Optional[int] = ..., deletions: _Optional[_Union[Deletions, _Mapping]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("key", "num_records")
    KEY_FIELD_NUMBER: _ClassVar[int]
    NUM_RECORDS_FIELD_NUMBER: _ClassVar[int]
    key: str
    num_records: int
    def __init__(self, key: _Optional[str] = ..., num_records: _Optional[int] = ...) -> None: ...

class Lineage(_message.Message):
    __slots__ = ("mode", "parent_run_id", "generation")
    MODE_FIELD_NUMBER: _ClassVar[int]
    PARENT_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    mode: str
    parent_run_id: str
    generation: int
    def __init__(self, mode: _Optional[str] = ..., parent_run_id: _Optional[str] = ..., generation: _Optional[int] = ...) -> None: ...

class ShardHeader(_message.Message):
    __slots__ = ("schema", "run_id", "part", "attempt", "sequence", "lineage", "creation_timestamp", "first_record", "required_features")
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    CREATION_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    FIRST_RECORD_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FEATURES_FIELD_NUMBER: _ClassVar[int]
    schema: Schema
    run_id: str
    part: int
    attempt: str
    sequence: int
    lineage: Lineage
    creation_timestamp: int
    first_record: int
    required_features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, schema: _Optional[_Union[Schema, _Mapping]] = ..., run_id: _Optional[str] = ..., part: _Optional[int] = ..., attempt: _Optional[str] = ..., sequence: _Optional[int] = ..., lineage: _Optional[_Union[Lineage, _Mapping]] = ..., creation_timestamp: _Optional[int] = ..., first_record: _Optional[int] = ..., required_features: _Optional[_Iterable[str]] = ...) -> None: ...

class ShardIndex(_message.Message):
    __slots__ = ("header_size_bytes", "header_checksum", "batches", "dictionaries", "outline", "outline_size_bytes", "outline_checksum")
    class Batch(_message.Message):
        __slots__ = ("frame_offset", "num_records", "tensor_metadata")
        FRAME_OFFSET_FIELD_NUMBER: _ClassVar[int]
        NUM_RECORDS_FIELD_NUMBER: _ClassVar[int]
        TENSOR_METADATA_FIELD_NUMBER: _ClassVar[int]
        frame_offset: int
        num_records: int
        tensor_metadata: bytes
        def __init__(self, frame_offset: _Optional[int] = ..., num_records: _Optional[int] = ..., tensor_metadata: _Optional[bytes] = ...) -> None: ...
    class Dictionary(_message.Message):
        __slots__ = ("frame_offset", "content", "content_extent")
        FRAME_OFFSET_FIELD_NUMBER: _ClassVar[int]
        CONTENT_FIELD_NUMBER: _ClassVar[int]
        CONTENT_EXTENT_FIELD_NUMBER: _ClassVar[int]
        frame_offset: int
        content: bytes
        content_extent: Extent
        def __init__(self, frame_offset: _Optional[int] = ..., content: _Optional[bytes] = ..., content_extent: _Optional[_Union[Extent, _Mapping]] = ...) -> None: ...
    HEADER_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    HEADER_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    DICTIONARIES_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    header_size_bytes: int
    header_checksum: int
    batches: _containers.RepeatedCompositeFieldContainer[ShardIndex.Batch]
    dictionaries: _containers.RepeatedCompositeFieldContainer[ShardIndex.Dictionary]
    outline: bytes
    outline_size_bytes: int
    outline_checksum: int
    def __init__(self, header_size_bytes: _Optional[int] = ..., header_checksum: _Optional[int] = ..., batches: _Optional[_Iterable[_Union[ShardIndex.Batch, _Mapping]]] = ..., dictionaries: _Optional[_Iterable[_Union[ShardIndex.Dictionary, _Mapping]]] = ..., outline: _Optional[bytes] = ..., outline_size_bytes: _Optional[int] = ..., outline_checksum: _Optional[int] = ...) -> None: ...

class Extent(_message.Message):
    __slots__ = ("offset", "size_bytes", "checksum")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    offset: int
    size_bytes: int
    checksum: int
    def __init__(self, offset: _Optional[int] = ..., size_bytes: _Optional[int] = ..., checksum: _Optional[int] = ...) -> None: ...

class Pages(_message.Message):
    __slots__ = ("offset", "page_size_bytes", "codec", "table", "checksum", "encoding", "code_size_bytes", "base", "step", "dictionary", "exponent", "table_extent", "delta_stride", "compressed_planes", "zstd_dictionary")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CODEC_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    CODE_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    DICTIONARY_FIELD_NUMBER: _ClassVar[int]
    EXPONENT_FIELD_NUMBER: _ClassVar[int]
    TABLE_EXTENT_FIELD_NUMBER: _ClassVar[int]
    DELTA_STRIDE_FIELD_NUMBER: _ClassVar[int]
    COMPRESSED_PLANES_FIELD_NUMBER: _ClassVar[int]
    ZSTD_DICTIONARY_FIELD_NUMBER: _ClassVar[int]
    offset: int
    page_size_bytes: int
    codec: str
    table: bytes
    checksum: int
    encoding: str
    code_size_bytes: int
    base: int
    step: int
    dictionary: bytes
    exponent: int
    table_extent: Extent
    delta_stride: int
    compressed_planes: int
    zstd_dictionary: int
    def __init__(self, offset: _Optional[int] = ..., page_size_bytes: _Optional[int] = ..., codec: _Optional[str] = ..., table: _Optional[bytes] = ..., checksum: _Optional[int] = ..., encoding: _Optional[str] = ..., code_size_bytes: _Optional[int] = ..., base: _Optional[int] = ..., step: _Optional[int] = ..., dictionary: _Optional[bytes] = ..., exponent: _Optional[int] = ..., table_extent: _Optional[_Union[Extent, _Mapping]] = ..., delta_stride: _Optional[int] = ..., compressed_planes: _Optional[int] = ..., zstd_dictionary: _Optional[int] = ...) -> None: ...

class CodedStrings(_message.Message):
    __slots__ = ("tensor", "size_bytes")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    tensor: int
    size_bytes: int
    def __init__(self, tensor: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class FieldStatistics(_message.Message):
    __slots__ = ("null_count", "has_nan", "minimum", "maximum")
    NULL_COUNT_FIELD_NUMBER: _ClassVar[int]
    HAS_NAN_FIELD_NUMBER: _ClassVar[int]
    MINIMUM_FIELD_NUMBER: _ClassVar[int]
    MAXIMUM_FIELD_NUMBER: _ClassVar[int]
    null_count: int
    has_nan: bool
    minimum: bytes
    maximum: bytes
    def __init__(self, null_count: _Optional[int] = ..., has_nan: bool = ..., minimum: _Optional[bytes] = ..., maximum: _Optional[bytes] = ...) -> None: ...
