"""The `snapshot` command as a process, which Ctrl-C ends without a word at any instant."""

import os
import signal
from types import FrameType
from typing import NoReturn

_INTERRUPTED = 128 + signal.SIGINT


def _quit(number: int, frame: FrameType | None) -> NoReturn:
    os._exit(_INTERRUPTED)


def main() -> NoReturn:
    # There is nothing to clean up outside a command, which sets a handler of its own meanwhile.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _quit)
    from snapshot import _cli

    _cli.main()


if __name__ == "__main__":
    main()
