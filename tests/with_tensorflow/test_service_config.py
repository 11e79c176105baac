"""Our configs against TensorFlow's own messages."""

import warnings

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import service_config_pb2 as theirs

import snapshot
from snapshot._proto import service_config_pb2 as ours

SETTINGS = {
    "DispatcherConfig": {
        "port": 5050,
        "protocol": "grpc",
        "work_dir": "/scratch/wörk",
        "fault_tolerant_mode": True,
        "job_gc_check_interval_ms": 1 << 40,
        "job_gc_timeout_ms": -1,
    },
    "WorkerConfig": {
        "port": 5051,
        "protocol": "grpc",
        "dispatcher_address": "head:5050",
        "worker_address": "node:%port%",
        "heartbeat_interval_ms": 250,
        "dispatcher_timeout_ms": 1 << 40,
    },
}


@pytest.mark.parametrize("name", SETTINGS)
def test_every_field_is_declared_alike(name):
    def describe(module):
        return {
            field.number: (
                field.name,
                field.type,
                field.is_repeated,
                field.enum_type and {value.name: value.number for value in field.enum_type.values},
            )
            for field in getattr(module, name).DESCRIPTOR.fields
        }

    assert describe(ours) == describe(theirs)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_side_reads_the_others_binary_and_text(name):
    kind, their_kind = getattr(snapshot, name), getattr(theirs, name)
    config, message = kind(**SETTINGS[name]), their_kind(**SETTINGS[name])
    with warnings.catch_warnings(action="error"):
        assert kind.from_bytes(message.SerializeToString()) == config
        assert kind.from_text(text_format.MessageToString(message)) == config
    assert config.to_bytes() == message.SerializeToString()
    assert text_format.Parse(config.to_text(), their_kind()) == message


def test_an_explicit_zero_is_stored_as_tensorflow_stores_it():
    expected = tf.data.experimental.service.DispatcherConfig(job_gc_timeout_ms=0)
    stored = snapshot.DispatcherConfig(job_gc_timeout_ms=0).to_bytes()
    assert theirs.DispatcherConfig.FromString(stored).job_gc_timeout_ms == 1
    assert expected.job_gc_timeout_ms == 1
