import numpy as np
import pytest

from snapshot import Field, Schema, errors
from snapshot._formats.protobuf_wire import sized_field
from snapshot._formats.tensorflow import is_tfrecord, read_examples, tfrecord_examples
from snapshot._model.columns.check import check_column
from snapshot._model.python.decode import to_values
from snapshot._model.types.schema import root_of
from snapshot._progress import ignore_progress
from snapshot._proto.example_pb2 import Feature, SequenceExample
from snapshot._storage import locate
from tests.support import assert_same
from tests.tensorflow.build import COMPRESS, frame, integers


def feature(values):
    if values is None:
        return {}
    if isinstance(values, np.ndarray):
        return {"float_list": {"value": values.view(np.uint32).tolist()}}
    is_bytes = values and isinstance(values[0], bytes)
    return {"bytes_list" if is_bytes else "int64_list": {"value": values}}


def example(lists=None, **context):
    features = {name: Feature(**feature(values)) for name, values in context.items()}
    message = SequenceExample(context={"feature": features})
    for name, steps in (lists or {}).items():
        message.feature_lists.feature_list[name].MergeFrom(
            type(message.feature_lists.feature_list[name])(feature=map(feature, steps))
        )
    return frame(message.SerializeToString())


@pytest.fixture
def read(tmp_path):
    def read(*files, schema=None):
        for number, content in enumerate(files):
            (tmp_path / str(number)).write_bytes(content)
        names = [(locate(tmp_path), str(number)) for number in range(len(files))]
        root, records = schema and root_of(schema), []
        for node, column in read_examples(names, schema=root, progress=ignore_progress):
            check_column(node, column)
            records += to_values(node, column)
        return Schema(node), records

    return read


@pytest.mark.parametrize("codec", COMPRESS)
def test_features_are_vectors_and_absent_ones_are_none(read, monkeypatch, codec):
    monkeypatch.setattr(tfrecord_examples, "_MAX_CELLS", 8)
    nan = np.uint32([0x7F800001]).view(np.float32)
    first = example(id=[-1], x=nan) + example(id=[2], x=np.float32([])) + example(id=[3], x=None)
    last = example(id=[4], late=[b"a\0", b""], never=None)
    schema, records = read(*map(COMPRESS[codec], [first, b"", last]))
    assert schema["id"] == Field("int64", (1,))
    nothing = {"late": None, "never": None, "x": None}
    expected = [
        nothing | {"id": np.int64([-1]), "x": nan},
        nothing | {"id": np.int64([2]), "x": np.float32([])},
        nothing | {"id": np.int64([3])},
        nothing | {"id": np.int64([4]), "late": np.array([b"a\0", b""], object)},
    ]
    assert_same(records, expected)


def test_a_schema_shapes_and_types_some_features(read):
    schema = {
        "image": Field("uint8", (None, 2)),
        "name": Field("text"),
        "unused": Field("int64", nullable=True),
    }
    _, records = read(example(image=[1, 2, 3, 4], name=["é".encode()], n=[7]), schema=schema)
    expected = {"image": np.uint8([[1, 2], [3, 4]]), "name": "é", "unused": None}
    assert_same(records, [expected | {"n": np.int64([7])}])


def test_a_feature_list_is_a_list_of_vectors_or_one_tensor(read):
    content = example({"s": [[1, 2], [3, 4]]}, id=[0]) + example({"s": []}, id=[1])
    _, records = read(content + example(id=[2]))
    assert_same([r["s"] for r in records], [[np.int64([1, 2]), np.int64([3, 4])], [], None])
    _, records = read(content, schema={"s": Field("int32", (None, 2))})
    assert_same([r["s"] for r in records], [np.int32([[1, 2], [3, 4]]), np.empty((0, 2), "i4")])


def test_a_feature_list_may_share_its_name_with_the_context(read):
    _, records = read(example({"a": [[1]]}, a=[2]))
    assert_same(records, [{"a": np.int64([2]), "feature_lists/a": [np.int64([1])]}])


@pytest.mark.parametrize(
    ("second", "schema", "message"),
    [
        (example(x=[b"a"]), None, "record 1, field 'x': expected int64_list, got bytes_list"),
        (example(x=[1, 2]), {"x": Field("int64")}, r"record 1, field 'x': 2 values .* \(\)"),
        (example(x=[300]), {"x": Field("uint8")}, "record 1, field 'x': uint8 cannot hold 300"),
        (example(), {"x": Field("int64")}, "record 1, field 'x': the feature is absent"),
        (example(), {"typo": Field("int64")}, "field 'typo': no record has this feature"),
        (example(), (Field("int64"),), "dict of features"),
    ],
    ids=range(6),
)
def test_features_that_do_not_fit_are_named(read, second, schema, message):
    with pytest.raises(errors.SchemaError, match=message):
        read(example(x=[1]), second, schema=schema)


def nest(content, *numbers):
    """The content as a field of messages, the outermost first."""
    for number in reversed(numbers):
        content = sized_field(number, content)
    return content


DOCUMENT = example(doc=[b"cats"])[12:-4]
OTHER_MESSAGES = {
    "a tensor": integers(1),
    "no message": frame(b"a line of text"),
    "a field among the features": frame(bytes.fromhex("0a02 1001")),
    "a field in a feature": frame(bytes.fromhex("0a0b 0a09 0a0178 1204 22020801")),
    "a field beside a name": frame(bytes.fromhex("0a09 0a07 0a0178 1200 1801")),
    "examples with a context": frame(nest(DOCUMENT, 1) + nest(DOCUMENT, 2)),
    "a list of examples": frame(nest(DOCUMENT, 1) * 3),
    "features and an example": frame(DOCUMENT + nest(DOCUMENT, 2)),
    "nested text": frame(nest(b"cats", 1, 1, 1)),
    "a list of nested text": frame(nest(b"cats", 2, 1, 1) * 3),
}


@pytest.mark.parametrize("kind", OTHER_MESSAGES)
@pytest.mark.parametrize("before", [b"", example(x=[1])], ids=["first", "second"])
def test_other_messages_are_unsupported(read, before, kind):
    with pytest.raises(errors.UnsupportedError, match=r"not a tf\.train\.Example") as refusal:
        read(before + OTHER_MESSAGES[kind])
    assert refusal.value.offset == len(before)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (frame(b""), {}),
        (example(x=None), {"x": None}),
        (example({"a\nb": []}), {"a\nb": []}),
        (frame(DOCUMENT + nest(b"s", 2, 1, 1)), {"doc": np.array([b"cats"], object), "s": []}),
    ],
    ids=["no features", "no value", "an odd name", "an empty value that its writer left out"],
)
def test_examples_with_little_in_them_are_still_examples(read, content, expected):
    assert_same(read(content)[1], [expected])


def test_every_flipped_byte_and_cut_record_is_caught(read):
    content = example(x=[1])
    for at in range(len(content)):
        flipped = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        for damaged in (flipped, content + content[: at or 1]):
            with pytest.raises(errors.CorruptError):
                read(damaged)


def test_files_are_known_by_content(tmp_path):
    for compress in COMPRESS.values():
        for content, expected in [(example(x=[1]), True), (b"x,y\n" * 9, False), (b"", False)]:
            (tmp_path / "file").write_bytes(compress(content))
            assert is_tfrecord(locate(tmp_path), "file") is expected
