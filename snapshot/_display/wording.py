"""Counts, sizes, times and names, spelled the same on a page and in a terminal."""

from datetime import UTC, datetime

from snapshot._text import escape, shorten

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_bytes(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    power = next((n for n in range(1, len(_UNITS)) if size < 1023.95 * 1024**n), len(_UNITS))
    return f"{size / 1024**power:.1f} {_UNITS[power - 1]}"


def format_ratio(raw_bytes: int, stored_bytes: int) -> str:
    """How many times smaller the stored form is."""
    if not (raw_bytes and stored_bytes):
        return "-"
    ratio = raw_bytes / stored_bytes
    return f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"


def format_time(unix_seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(unix_seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, OSError, ValueError):
        return "unknown"


def format_path(path: tuple[str | int, ...]) -> str:
    """A field's name, short and printable."""
    if not path:
        return "(record)"
    return escape(shorten("/".join(str(key) or "''" for key in path)))


def format_number(number: float, digits: int = 4) -> str:
    """That many significant digits, or all those of a whole number."""
    if isinstance(number, int) or 10 ** (digits - 1) <= abs(number) < 1e9:
        return f"{round(number):,}"
    return f"{number:,.{digits}g}"
