import base64
import io
import re
from itertools import count
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._preview import render_page


class Page:
    """The markup, parsed strictly: once its void elements are closed, it is XML."""

    def __init__(self, html):
        self.html = html
        xml = re.sub(r"<((?:img|meta) [^>]*)>", r"<\1/>", html.removeprefix("<!doctype html>"))
        xml = re.sub(r"<style>[^<]*</style>", "", xml)
        self.root = ElementTree.fromstring(xml)
        self.text = " ".join(filter(None, map(str.strip, self.root.itertext())))

    def bars(self, chart=0):
        """Each bar's label and count."""
        titles = (title.text for title in self.root.findall(".//svg")[chart].iter("title"))
        pairs = (title.rsplit(": ", 1) for title in titles)
        return {label: int(count.replace(",", "")) for label, count in pairs}

    def images(self):
        """The pixels in the galleries, by record."""
        found = {}
        for image in self.root.findall(".//figure/div/img"):
            data = base64.b64decode(image.get("src").split(",")[1])
            index = int(image.get("alt").split()[1].replace(",", ""))
            found[index] = np.asarray(Image.open(io.BytesIO(data)))
        return found


@pytest.fixture
def preview(tmp_path):
    """Writes records, and returns their page."""
    numbers = count()

    def preview(records, *, render=render_page, view=lambda snap: snap, **options):
        path = tmp_path / str(next(numbers))
        snapshot.write(path, records, **options)
        with snapshot.open(path) as snap:
            return Page(render(source_of(view(snap))))

    return preview
