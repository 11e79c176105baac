"""Taking URLs apart, and keeping their credentials out of sight."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

# Before a local path, this asks for a `NolockFolder`.
NOLOCK_PREFIX = "nolock://"

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/?]*)([^?]*)(.*)", re.DOTALL)
_COLLAPSED_URL = re.compile(r"(s3|gs|gcs|abfss?|hdfs|nolock):/(?!/)")
_URL_IN_TEXT = re.compile(r"(?<=://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?")


class Url(NamedTuple):
    scheme: str
    credentials: str  # with their "@"
    host: str
    path: str  # decoded
    query: str  # with its "?"; it may hold a token

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    def reveal(self) -> str:
        """The whole URL, for a client alone."""
        return f"{self.scheme}://{self.credentials}{self.host}{quote(self.path)}{self.query}"


def is_url(text: str) -> bool:
    if collapsed := _COLLAPSED_URL.match(text):  # taken for a local path, it would seem to work
        raise ValueError(
            f"a URL starts with {collapsed[1]}://, not {collapsed[0]}; "
            "pass it as a str, since pathlib drops the second slash"
        )
    return bool(_URL.match(text))


def parse_url(text: str) -> Url:
    """Unlike pyarrow, this takes spaces, accents and "#" in the path as they are."""
    match = _URL.match(text)
    assert match is not None
    scheme, authority, path, query = match.groups()
    if ":" in authority.rpartition("@")[2] and "@" in path + query:
        raise ValueError("in a URL, write '/' in a secret as %2F, '?' as %3F and '@' as %40")
    credentials, at, host = authority.rpartition("@")
    if scheme.lower() in ("abfs", "abfss") and ":" not in credentials:  # that is the container
        credentials, at, host = "", "", authority
    return Url(scheme.lower(), credentials + at, host, unquote(path), query)


def without_credentials(text: str) -> str:
    """Drop the user, password and query of each URL in someone else's text."""
    return _URL_IN_TEXT.sub(r"\1", text)
