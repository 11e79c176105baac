"""Further kinds of data, on which only the size is measured.

Each function returns columns, as in `workloads`. `scale=1` is 25 to 65 MB.
"""

import ast
import sysconfig
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bench.workloads import Columns

_SAMPLE_RATE = 16_000


def activations(scale: float = 1, seed: int = 0) -> Columns:
    """A transformer's hidden states: each channel has its own level, and a few are outliers."""
    from ml_dtypes import bfloat16

    rng = np.random.default_rng(seed)
    count, channels = int(8_000 * scale), 2_048
    spreads = rng.lognormal(-0.7, 0.4, channels)
    spreads[rng.choice(channels, 6, replace=False)] *= 40
    means = rng.normal(0, 0.3, channels) * spreads
    norms = rng.lognormal(0, 0.2, (count, 1))
    hidden = rng.standard_t(8, (count, channels)) * spreads * norms + means
    return {"hidden": hidden.astype(bfloat16), "token": rng.zipf(1.3, count) % 50_000}


def sound(scale: float = 1, seed: int = 0) -> Columns:
    """Speech-like clips of 1 to 4 seconds, as 16-bit samples."""
    rng = np.random.default_rng(seed)
    count = int(400 * scale) + 1
    lengths = rng.integers(_SAMPLE_RATE, 4 * _SAMPLE_RATE, count)
    return {
        "samples": [_utterance(rng, length) for length in lengths],
        "speaker": rng.integers(0, 250, count),
    }


def _utterance(rng: np.random.Generator, length: int) -> Any:
    """A buzz of drifting pitch through three resonances, in syllables, over a room's noise."""
    from scipy.signal import lfilter

    def drift(per_second: int) -> Any:
        knots = rng.standard_normal(length * per_second // _SAMPLE_RATE + 2)
        return np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)

    pitch = rng.uniform(90, 240) * np.exp(0.1 * drift(4))
    voice = np.cumsum(pitch / _SAMPLE_RATE) % 1 - 0.5 + rng.normal(0, 0.02, length)
    for hertz in rng.uniform((300, 900, 2_200), (800, 2_000, 3_200)):
        radius, angle = 0.95, 2 * np.pi * hertz / _SAMPLE_RATE
        voice = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], voice)
    syllables = np.clip(drift(8) + 0.5, 0, 2)
    samples = voice / voice.std() * syllables * rng.uniform(800, 3_000) + rng.normal(0, 12, length)
    return samples.clip(-32_768, 32_767).astype(np.int16)


def prose(scale: float = 1, seed: int = 0) -> Columns:
    """Documents in which each word follows the last as it does somewhere in Python's docstrings.

    The docstrings alone are too short, and copies of them would reward a long window.
    """
    rng = np.random.default_rng(seed)
    vocabulary, corpus = np.unique(np.array(_docstring_words(), object), return_inverse=True)
    followers = np.roll(corpus, -1)[np.argsort(corpus, kind="stable")]
    uses = np.bincount(corpus)
    first_follower = np.cumsum(uses) - uses

    count = int(12_000 * scale)
    lengths = rng.lognormal(5.6, 0.7, count).astype(int).clip(10, 2_000)
    words = np.empty((lengths.max(), count), np.int32)
    words[0] = rng.choice(corpus, count)
    for last, following in pairwise(words):
        following[:] = followers[first_follower[last] + rng.integers(uses[last])]
    texts = [" ".join(vocabulary[row[:n]]) for row, n in zip(words.T, lengths, strict=True)]
    return {"id": np.arange(count), "text": texts}


def _docstring_words() -> list[str]:
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    words = []
    for path in sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py")):
        module = ast.parse(path.read_bytes())
        classes = (node for node in module.body if isinstance(node, ast.ClassDef))
        for node in [module, *module.body, *(member for c in classes for member in c.body)]:
            if isinstance(node, documented):
                words += (ast.get_docstring(node) or "").split()
    return words


def masks(scale: float = 1, seed: int = 0) -> Columns:
    """Segmentation masks of 256x256: a few objects of 20 classes, with uneven outlines."""
    rng = np.random.default_rng(seed)
    count, side = int(1_000 * scale), 256
    labels = np.zeros((count, side, side), np.uint8)
    turn, waves = np.linspace(-np.pi, np.pi, 361), np.arange(1, 9)[:, None]
    # Around the centre of a grid of twice the size, of which each object takes a window.
    y, x = np.ogrid[-side:side, -side:side]
    distances, degrees = np.hypot(y, x), np.degrees(np.arctan2(y, x)).astype(int) + 180
    for mask in labels:
        for _ in range(rng.integers(1, 9)):
            top, left = rng.integers(side, size=2)
            window = np.s_[top : top + side, left : left + side]
            ripples = rng.normal(0, 0.25 / waves) * np.sin(waves * turn + rng.uniform(0, 7, (8, 1)))
            outline = rng.uniform(10, 80) * np.exp(ripples.sum(axis=0))
            mask[distances[window] < outline[degrees[window]]] = rng.integers(1, 21)
    return {"id": np.arange(count), "mask": labels}


def events(scale: float = 1, seed: int = 0) -> Columns:
    """A shop's log: rising times, prices in cents, rare flags and strings that repeat."""
    rng = np.random.default_rng(seed)
    count, products = int(600_000 * scale), 5_000

    def popular(choices: int, skew: float) -> Any:
        weights = np.arange(1, choices + 1) ** -skew
        return rng.choice(choices, count, p=weights / weights.sum())

    def strings(choices: list[str], picks: Any) -> list[str]:
        return [choices[pick] for pick in picks.tolist()]

    gaps = rng.exponential(40_000, count).astype("timedelta64[us]")
    product = popular(products, 1.0)
    pages = [f"/products/{number:08x}" for number in rng.integers(1 << 32, size=products)]
    kinds = ["view", "scroll", "click", "search", "add_to_cart", "purchase", "refund"]
    countries = ["US", "IN", "DE", "GB", "BR", "FR", "JP", "CA", "MX", "ES", "IT", "AU", "NL", "SE"]
    return {
        "country": strings(countries, popular(len(countries), 1.2)),
        "is_mobile": rng.random(count) < 0.6,
        "is_robot": rng.random(count) < 0.02,
        "kind": strings(kinds, popular(len(kinds), 1.8)),
        "page": strings(pages, product),
        "price": rng.lognormal(3.2, 1.0, products).round(2)[product],
        "quantity": rng.geometric(0.7, count).astype(np.int32),
        "time": np.datetime64("2025-03-01", "us") + np.cumsum(gaps),
        "user": rng.integers(10**9, size=100_000)[popular(100_000, 0.7)],
    }


OTHER_WORKLOADS = {make.__name__: make for make in (activations, sound, prose, masks, events)}
