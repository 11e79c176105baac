"""Text that a spreadsheet would run as a formula, and the apostrophe that keeps it text.

Such text after apostrophes of its own gets one more, so that taking one away is always right.
"""

from typing import Any

import pyarrow.compute as pc

# Some spreadsheets trim the spaces first, and some take the full-width forms of the four signs.
_FORMULA = r"'*(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"


def escape_formulas(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, rf"\A({_FORMULA})", r"'\1")


def unescape_formulas(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, rf"\A'({_FORMULA})", r"\1")
