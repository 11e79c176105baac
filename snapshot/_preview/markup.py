"""Building HTML so that text is escaped unless this module made it markup."""

import html

from snapshot._text import escape


class Markup(str):
    """HTML that is safe as it is."""


def join(*children: str) -> Markup:
    return Markup("".join(c if isinstance(c, Markup) else html.escape(escape(c)) for c in children))


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """An element. In `name`, classes follow dots; in attributes, `_` stands for `-`."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    spelled = "".join(f' {k.replace("_", "-")}="{join(str(v))}"' for k, v in attributes.items())
    if name in ("img", "meta"):
        return Markup(f"<{name}{spelled}>")
    return Markup(f"<{name}{spelled}>{join(*children)}</{name}>")
