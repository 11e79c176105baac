"""What a caller can say about a text file that the file does not say itself."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from snapshot._text import quote


@dataclass(frozen=True)
class TextOptions:
    encoding: str | None = None
    text_columns: Sequence[str] = ()
    # The rest are for CSV alone.
    delimiter: str | None = None
    header_line: int | None = None
    quoting: bool = True
    decimal: str | None = None
    date_format: str | None = None
    null_values: Sequence[str] | None = None
    keep_empty_rows: bool | None = None
    unescape_formulas: bool = False

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(f"there is no text encoding {quote(self.encoding)}") from None
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"delimiter is one ASCII character such as ';', not {quote(mark)}")
        line = self.header_line
        if line is not None and (type(line) is not int or line < 0):
            raise ValueError(f"header_line is a line number, or 0 for none, not {quote(line)}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is '.' or ',', not {quote(self.decimal)}")
        if self.date_format is not None and not _reads_dates(self.date_format):
            raise ValueError(
                "date_format is a format for strptime that has a year, such as '%d/%m/%Y', "
                f"not {quote(self.date_format)}"
            )
        for name in ("keep_empty_rows", "unescape_formulas"):
            if not isinstance(choice := getattr(self, name), bool | None):
                raise TypeError(f"{name} is True or False, not {quote(choice)}")
        for name in ("text_columns", "null_values"):
            texts = getattr(self, name) or ()
            if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
                raise TypeError(f"{name} is a list of strings, not {quote(texts)}")


def _reads_dates(date_format: str) -> bool:
    """Without a year, `strptime` would make up 1900."""
    time = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        return datetime.strptime(time.strftime(date_format), date_format).year == time.year
    except (ValueError, re.error):
        return False


def option(name: str, value: object) -> str:
    """How to give an option, in Python and on the command line. The value is never shortened."""
    flag = "--" + name.replace("_", "-")
    if value is False:
        return f"{name}=False (--no-{flag[2:]})"
    return f"{name}={value!r} ({flag})"
