"""A look at the data, as HTML.

`sampling` reads a bounded part of a snapshot, `images` and `distributions` sum up each field's
sample, and `page` lays that out.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from snapshot._formats.source import Source

__all__ = ["render_fragment", "render_page"]


def render_page(source: "Source") -> str:
    """A self-contained document, with no script and nothing to fetch."""
    from snapshot._preview import page

    return page.document(source)


def render_fragment(source: "Source") -> str:
    """The page's short form, which takes on the colors of the notebook around it."""
    from snapshot._preview import page

    return page.fragment(source)
