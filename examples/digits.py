"""Write, validate, read and convert a real data set.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import snapshot

CREDIT = "E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, through scikit-learn"


def main(folder: Path) -> None:
    digits, path = load_digits(), folder / "digits"
    records = (
        {"image": image.astype(np.uint8), "label": label}
        for image, label in zip(digits.images, digits.target, strict=True)
    )
    count = snapshot.write(path, records, attrs={"source": CREDIT})
    print(f"Wrote {count:,} handwritten digits ({CREDIT})")

    report = snapshot.validate(path)
    report.raise_if_invalid()
    print(f"Validated {report.num_records:,} records")

    with snapshot.open(path) as snap:
        print(f"Opened {snap}")
        record = snap[1000]
        print(f"Record 1000 is a {record['label']}:")
        for row in record["image"]:
            print("   ", "".join(" .:+#"[pixel // 4] * 2 for pixel in row))

        batch = next(snap.batches(256, shuffle=True))
        print(f"A shuffled batch has images {batch['image'].shape} and labels {batch['label'][:8]}")

        table = snap.to_arrow()
        print(f"As an Arrow table it has {table.num_rows:,} rows of {table.column_names}")

    for name in "digits.arrow", "digits.parquet":
        snapshot.convert(path, folder / name)
        print(f"Converted it to {name}, {(folder / name).stat().st_size:,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
