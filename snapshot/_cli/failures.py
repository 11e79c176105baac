"""How a command ends: errors and warnings as one line each, and the exit status."""

import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import click
from click.exceptions import Exit, NoArgsIsHelpError

from snapshot._cli.output import print_line
from snapshot.errors import SnapshotError

BAD_DATA, BAD_USAGE = 1, 2
# As a shell reports death by SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141

# The library's messages name its keyword arguments; here they are flags.
_FLAGS = {
    "drop_position=True or False": "--drop-position or --keep-position",
    "drop_position=True": "--drop-position",
    "drop_position=False": "--keep-position",
    "mode='overwrite'": "--mode overwrite",
    "mode='append'": "--mode append",
    "allow_unfinalized=True": "--allow-unfinalized",
}
_KEYWORD = re.compile(rf"(?<= )(?:{'|'.join(_FLAGS)})")


def run(group: click.Group, args: Sequence[str]) -> int:
    """Not click's own `main`, which prints several lines for an error and exits 1 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interruptible(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            with group.make_context(group.name, list(args)) as context:
                group.invoke(context)
    except Exit as stop:
        return stop.exit_code
    except NoArgsIsHelpError as error:
        error.show()
        return BAD_USAGE
    except (KeyboardInterrupt, click.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        message, status = _explain(error)
        print_line(f"error: {message}", color="red", err=True)
        _flush_or_discard_output()
        return status
    return 0


@contextmanager
def _interruptible() -> Iterator[None]:
    """Raise `KeyboardInterrupt` for Ctrl-C, even if a library turns it into another error."""
    outer = signal.getsignal(signal.SIGINT)
    if not callable(outer) or threading.current_thread() is not threading.main_thread():
        yield
        return
    was_interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    def report(lost: "sys.UnraisableHookArgs") -> None:
        if not isinstance(lost.exc_value, KeyboardInterrupt):  # as when it lands in a destructor
            outer_report(lost)

    outer_report, sys.unraisablehook = sys.unraisablehook, report
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        signal.signal(signal.SIGINT, outer)
        sys.unraisablehook = outer_report
        if was_interrupted:
            raise KeyboardInterrupt


def _explain(error: Exception) -> tuple[str, int]:
    match error:
        case click.UsageError(ctx=click.Context(command_path=command)):
            message = error.format_message().replace("\n\t", " ").rstrip(".")
            return f"{message} (see `{command} --help`)", BAD_USAGE
        case click.ClickException():
            return error.format_message(), error.exit_code
        case SnapshotError():
            return _with_flags(error), BAD_DATA
        case OSError(filename=str(name)):
            return f"{name}: {error.strerror}", BAD_DATA
        case OSError():
            return error.strerror or str(error), BAD_DATA
        case MemoryError():
            return "out of memory", BAD_DATA
        case KeyError(args=[str(message)]):
            return message, BAD_USAGE
        case TypeError() | ValueError() | IndexError():  # how the library refuses an argument
            return _with_flags(error), BAD_USAGE
    return f"{type(error).__name__}: {error}", BAD_DATA


def _with_flags(message: object) -> str:
    return _KEYWORD.sub(lambda match: _FLAGS[match[0]], str(message))


def _show_warning(message: Warning | str, *place: Any, **options: Any) -> None:
    print_line(f"warning: {_with_flags(message)}", color="yellow", err=True)


def _flush_or_discard_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()


def _discard_output() -> None:
    """Or Python would complain, as it exits, that it cannot flush what is left."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
