"""Ctrl-C ends the real process with status 130 and no output, whenever it comes."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, runpy, signal, sys

signal.signal(signal.SIGINT, signal.default_int_handler)
moment = sys.argv.pop(1)

class Interrupter:
    def find_spec(self, name, *_):
        if name == moment:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as an extension module reports it") from None

sys.meta_path.insert(0, Interrupter())
if moment == "exit":
    atexit.register(signal.raise_signal, signal.SIGINT)
runpy.run_module("snapshot", run_name="__main__")
"""


@pytest.mark.parametrize("moment", ["click", "numpy", "snapshot._cli.validate", "exit"])
def test_ctrl_c(data, moment):
    command = [sys.executable, "-c", PROGRAM, moment, "validate", data]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (130, "")
