"""Train a small PyTorch model, stop in the middle of an epoch, and resume with no replay.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

import snapshot

EPOCHS = 5


def train(data: snapshot.Snapshot, checkpoint: Path, max_steps: int = -1) -> torch.nn.Module:
    """Train from the checkpoint, if there is one, and save it again after `max_steps`."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    first_epoch = consumed = steps = 0
    if checkpoint.exists():
        weights, first_epoch, consumed = torch.load(checkpoint)
        model.load_state_dict(weights)
        print(f"Resuming epoch {first_epoch} after {consumed} records")

    for epoch in range(first_epoch, EPOCHS):
        for batch in data.batches(32, shuffle=True, seed=0, epoch=epoch, start=consumed):
            images, labels = torch.tensor(batch["image"]) / 16, torch.tensor(batch["label"])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            consumed, steps = consumed + len(labels), steps + 1
            if steps == max_steps:
                torch.save((model.state_dict(), epoch, consumed), checkpoint)
                return model
        consumed = 0
    return model


def main(folder: Path) -> None:
    digits = load_digits()
    snapshot.write(
        folder / "digits", {"image": digits.images.astype(np.uint8), "label": digits.target}
    )
    with snapshot.open(folder / "digits") as snap:
        data = snap.cast({"image": "float32"})
        unbroken = train(data, folder / "unused.pt")
        train(data, folder / "model.pt", max_steps=80)
        resumed = train(data, folder / "model.pt")
        assert all(map(torch.equal, resumed.parameters(), unbroken.parameters()))
        print("The resumed run ends with the same weights as an unbroken one")

        # A snapshot is also a map-style data set.
        correct = 0
        for batch in torch.utils.data.DataLoader(data, batch_size=256):
            correct += int((resumed(batch["image"] / 16).argmax(1) == batch["label"]).sum())
        print(f"Accuracy on the training set: {correct / len(data):.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
