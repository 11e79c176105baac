"""Stored text, made safe and short enough to show."""

MAX_SHOWN_CHARACTERS = 60


def shorten(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Cut the middle out of long text; generated names tend to differ at their ends."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 3]}...{text[-tail:]}"


def escape(text: str) -> str:
    """Spell out whatever a terminal would act on instead of printing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quote(value: object) -> str:
    """A short, printable `repr`."""
    return repr(shorten(value)) if isinstance(value, str) else shorten(repr(value))
