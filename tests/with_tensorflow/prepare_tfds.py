"""Prepares a small data set with the real TensorFlow Datasets, in the folder that is named.

That library contacts its hosts unasked, so this runs only through `tests.with_ray.isolate`.
"""

import sys

import numpy as np

from tests.with_ray.isolate import is_isolated

SPLITS = {"train": range(3), "held-out": range(3, 5)}


def example(n):
    return {
        "id": n,
        "label": ["cat", "dog"][n % 2],
        "text": "é" * n,
        "image": np.full((2, 3, 1), n, np.uint8),
        "matrix": np.full((2, 2), n, np.int16),
        "frames": np.full((n, 2), 0.5),
        "ok": n > 0,
        "hash": np.uint64((1 << 64) - 1 - n),
        "maybe": n or None,
        "mask": np.ones((n + 1, 2 * n + 1), bool),
        "exact": np.array([0.1, n]),
        "sound": np.arange(n),
        "objects": [{"kind": "b", "box": np.full(4, 0.25, np.float32)}] * n,
        "patches": [np.full(2, n, np.uint8)] * n,
        "sentences": [["a"] * count for count in range(n)],
        "pair": {"de": "ja", "en": "yes"},
    }


def main(folder):
    assert is_isolated()
    import tensorflow_datasets as tfds
    from tensorflow_datasets import features

    class Tiny(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            members = {
                "id": np.int32,
                "label": features.ClassLabel(names=["cat", "dog"]),
                "text": features.Text(),
                "image": features.Image(shape=(None, None, 1)),
                "matrix": features.Tensor(shape=(2, 2), dtype=np.int16),
                "frames": features.Tensor(shape=(None, 2), dtype=np.float64),
                "ok": np.bool_,
                "hash": np.uint64,
                "maybe": features.Tensor(shape=(), dtype=np.int64, optional=True),
                "mask": features.Tensor(shape=(None, None), dtype=np.bool_, encoding="zlib"),
                "exact": features.Tensor(shape=(2,), dtype=np.float64, encoding="bytes"),
                "sound": features.Audio(sample_rate=8000),
                "objects": features.Sequence(
                    {
                        "kind": features.ClassLabel(names=["a", "b"]),
                        "box": features.Tensor(shape=(4,), dtype=np.float32),
                    }
                ),
                "patches": features.Sequence(
                    features.Tensor(shape=(2,), dtype=np.uint8, encoding="zlib")
                ),
                "sentences": features.Sequence(features.Sequence(features.Text())),
                "pair": features.Translation(["de", "en"]),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=features.FeaturesDict(members), disable_shuffling=True
            )

        def _split_generators(self, manager):
            return {name: self._generate_examples(numbers) for name, numbers in SPLITS.items()}

        def _generate_examples(self, numbers):
            return ((n, example(n)) for n in numbers)

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    options = tfds.download.DownloadConfig(try_download_gcs=False)
    Tiny(data_dir=folder).download_and_prepare(download_config=options)


if __name__ == "__main__":
    main(sys.argv[1])
