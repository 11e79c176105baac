"""Ctrl-C at any instant of a write, and writers that are dropped."""

import gc
import signal
import sys
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

import snapshot
from snapshot._api.write import interrupts

SMALL = {"max_batch_bytes": 100, "threads": 1}


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@contextmanager
def signal_at(instant, number=signal.SIGINT):
    """Send the signal as the library enters its `instant`-th function."""
    calls = count()

    def profile(frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith("snapshot.")
        # Python swallows what is raised while it closes a generator.
        is_call = event == "call" and not frame.f_code.co_flags & 0x20
        if is_call and is_ours and next(calls) == instant:
            signal.raise_signal(number)

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


def fill(writer):
    while (number := writer.num_records) < 8:
        if number == 4:
            writer.write_batch({"n": [4, 5], "x": [[4], None]})
        else:
            writer.write({"n": number, "x": [number] * (1 + number % 2)})
        if number == 6:
            writer.checkpoint()


def numbers(path):
    assert snapshot.validate(path).ok
    return snapshot.open(path)[:]["n"].tolist()


@pytest.mark.parametrize("goes_on", [False, True])
def test_ctrl_c_loses_nothing(tmp_path, goes_on):
    for instant in count(goes_on, 61):
        path = tmp_path / str(instant)
        writer = snapshot.Writer(path, resume="job", **SMALL)
        try:
            with signal_at(instant):
                fill(writer)
        except KeyboardInterrupt:
            assert writer.num_records != 5, "a batch was added in part"
        else:
            break
        if not goes_on:
            writer.abort()
            written, writer = writer.num_records, snapshot.Writer(path, resume="job")
            assert writer.num_resumed == written
        with writer:
            fill(writer)
        assert numbers(path) == list(range(8))
    assert instant > 500


def test_ctrl_c_while_finalizing_loses_nothing(tmp_path):
    for instant in range(1, 200, 13):
        writer = snapshot.Writer(tmp_path / str(instant), resume="job")
        writer.write_batch({"n": [0, 1]})
        with pytest.raises(KeyboardInterrupt), signal_at(instant):
            writer.finalize()
        with snapshot.Writer(tmp_path / str(instant), resume="job") as again:
            assert again.num_resumed == 2


def test_ctrl_c_stops_one_long_write_part_way(tmp_path):
    columns = {"n": np.arange(1000)}
    with pytest.raises(KeyboardInterrupt), signal_at(2000):
        snapshot.write(tmp_path, columns, resume=True, **SMALL)
    assert 0 < len(snapshot.open(tmp_path, allow_unfinalized=True)) < 1000
    snapshot.write(tmp_path, columns, resume=True)
    assert numbers(tmp_path) == list(range(1000))


def test_a_handler_for_sigterm_waits_too():
    before, steps = signal.signal(signal.SIGTERM, lambda *_: steps.append("handled")), []
    with interrupts.interrupts_held():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        steps.append("done")
    signal.signal(signal.SIGTERM, before)
    assert steps == ["done", "handled"]


def test_a_second_ctrl_c_does_not_wait(monkeypatch):
    monkeypatch.setattr(interrupts, "monotonic", count(step=2).__next__)
    with interrupts.interrupts_held():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("options", [{}, {"mode": "overwrite"}, {"format": "tensorflow"}], ids=str)
def test_a_dropped_writer_lets_go_at_once(tmp_path, options):
    gc.disable()
    try:
        writer = snapshot.Writer(tmp_path, **options)
        writer.write({"a": 1})
        del writer
        assert snapshot.write(tmp_path, [{"a": 2}], **options) == 1
    finally:
        gc.enable()
