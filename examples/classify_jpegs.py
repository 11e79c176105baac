"""Train an image classifier from JPEGs of many sizes, which are stored as they are.

The pictures are drawn here: discs, squares and triangles, in random colours and places.
"""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import snapshot
from snapshot.torch import Loader

SHAPES = {"disc": 40, "square": 4, "triangle": 3}  # with their numbers of corners
SCHEMA = {
    "image": snapshot.Field("bytes"),
    "label": snapshot.Field("int64", attrs={"names": list(SHAPES)}),
}
EPOCHS = 5


def draw_jpegs(count: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for label in rng.integers(len(SHAPES), size=count).tolist():
        width, height = rng.integers(64, 96, 2).tolist()
        x, y = rng.normal([width / 2, height / 2], 2)
        dark, light = rng.integers(80, size=3), rng.integers(160, 256, 3)
        image = Image.new("RGB", (width, height), tuple(dark))
        corners = list(SHAPES.values())[label]
        radius = min(width, height) * rng.uniform(0.3, 0.4)
        ImageDraw.Draw(image).regular_polygon((x, y, radius), corners, fill=tuple(light))
        image.save(file := io.BytesIO(), "JPEG")
        yield {"image": file.getvalue(), "label": label}


def to_inputs(batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return batch["image"].permute(0, 3, 1, 2) / 127.5 - 1, batch["label"]


def augment(batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror half of the images. This runs in the loader's workers."""
    images, labels = to_inputs(batch)
    return torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, images, images.flip(3)), labels


def train(data: snapshot.Snapshot) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * 8 * 8, len(data.schema["label"].attrs["names"]))),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    loader = Loader(data, 32, shuffle=True, transform=augment, num_workers=2)
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    return model


def main(folder: Path) -> None:
    snapshot.write(folder, draw_jpegs(1000), schema=SCHEMA)
    with snapshot.open(folder) as snap:
        shares = snap.decode_images("image", size=(32, 32)).split({"train": 0.8, "test": 0.2})
        model = train(shares["train"])
        correct = 0
        for images, labels in Loader(shares["test"], 100, shuffle=False, transform=to_inputs):
            correct += int((model(images).argmax(1) == labels).sum())
        accuracy = correct / len(shares["test"])
    print(f"Accuracy on the held-out images: {accuracy:.1%}")
    assert accuracy > 0.9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "shapes")
