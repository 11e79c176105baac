"""`DispatcherConfig` and `WorkerConfig`."""

import dataclasses
from pathlib import Path

import pytest

from snapshot import DispatcherConfig, WorkerConfig

DISPATCHER = DispatcherConfig(
    port=80,
    work_dir=Path("w"),
    fault_tolerant_mode=True,
    job_gc_check_interval_ms=5,
    job_gc_timeout_ms=-1,
)
WORKER = WorkerConfig(
    port=81,
    dispatcher_address="h:80",
    worker_address="n:%port%",
    heartbeat_interval_ms=5,
    dispatcher_timeout_ms=6,
)


def test_the_bytes_have_tensorflows_field_numbers():
    assert DISPATCHER.to_bytes() == b"\x08P\x12\x04grpc\x1a\x01w\x20\x01\x28\x05\x30" + (
        b"\xff" * 9 + b"\x01"
    )
    assert WORKER.to_bytes() == b'\x08Q\x12\x04grpc\x1a\x04h:80"\x08n:%port%\x28\x05\x30\x06'


@pytest.mark.parametrize(
    "config",
    [DISPATCHER, WORKER, DispatcherConfig(), WorkerConfig(), WorkerConfig(dispatcher_timeout_ms=0)],
)
def test_both_forms_round_trip_and_nothing_can_change(config):
    kind = type(config)
    assert {kind.from_bytes(config.to_bytes()), kind.from_text(config.to_text())} == {config}
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.port = 1


def test_unset_fields_mean_the_defaults():
    assert DispatcherConfig.from_bytes(b"") == DispatcherConfig()
    assert WorkerConfig.from_text("heartbeat_interval_ms: 0") == WorkerConfig()


def test_later_and_unknown_fields_are_named_in_a_warning():
    with pytest.warns(UserWarning, match="no use of worker_addresses, deployment_mode$"):
        text = 'port: 1 worker_addresses: "a" deployment_mode: DEPLOYMENT_MODE_REMOTE'
        assert DispatcherConfig.from_text(text).port == 1
    with pytest.warns(UserWarning, match="no use of field 15$"):
        WorkerConfig.from_bytes(b"\x78\x01")


def test_ray_start_arguments():
    assert DISPATCHER.ray_start_args() == ["--head", "--port=80"]
    assert DispatcherConfig().ray_start_args() == ["--head", "--port=0"]
    joining = ["--address=h:80", "--node-manager-port=81"]
    assert WORKER.ray_start_args() == [*joining, "--node-ip-address=n"]
    assert dataclasses.replace(WORKER, worker_address=None).ray_start_args() == joining
    literal = dataclasses.replace(WORKER, port=0, worker_address="[fd00::2]:81")
    assert literal.ray_start_args() == [*joining, "--node-ip-address=fd00::2"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DispatcherConfig(fault_tolerant_mode=True), "needs a work_dir"),
        (lambda: DispatcherConfig(fault_tolerant_mode="no", work_dir="w"), "is a bool"),
        (lambda: DispatcherConfig(protocol="grpc+local"), "only be 'grpc'"),
        (lambda: DispatcherConfig(port=65536), "port must be at most"),
        (lambda: DispatcherConfig(work_dir=3), "work_dir is a str"),
        (lambda: DispatcherConfig(job_gc_timeout_ms=-2), "at least -1"),
        (lambda: DispatcherConfig(job_gc_check_interval_ms=-1), "at least 0"),
        (lambda: DispatcherConfig.from_text("prot: 1"), "not a DispatcherConfig.*prot"),
        (lambda: DispatcherConfig.from_text(Path("a.pbtxt")), "the text itself"),
        (lambda: DispatcherConfig.from_bytes(b"\x12\x09"), "not a DispatcherConfig"),
        (lambda: DispatcherConfig.from_bytes("port: 1"), "takes bytes"),
        (lambda: WorkerConfig.from_text('protocol: "http"'), "only be 'grpc'"),
        (lambda: WorkerConfig(heartbeat_interval_ms=0.5), "is an integer"),
        (lambda: WorkerConfig(dispatcher_address="local"), "HOST:PORT"),
        (lambda: WorkerConfig(dispatcher_address="h:%port%"), "HOST:PORT"),
        (lambda: WorkerConfig(worker_address="n:70000"), "HOST:%port%"),
        (lambda: WorkerConfig(worker_address="n:1", port=2), "port 1, but port is 2"),
        (lambda: WorkerConfig().ray_start_args(), "needs the head's"),
        (lambda: WorkerConfig(dispatcher_address="ray://h:1").ray_start_args(), "needs the head's"),
    ],
)
def test_bad_settings_name_their_cause(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_the_repr_leaves_out_a_urls_credentials():
    config = DispatcherConfig(port=1, work_dir="s3://key:secret@bucket/work?token=secret")
    assert repr(config).startswith(
        "DispatcherConfig(port=1, protocol='grpc', work_dir='s3://bucket/work', fault_"
    )
