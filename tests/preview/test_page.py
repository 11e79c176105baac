import re
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Ragged, Schema
from snapshot._api.read.snapshot import source_of
from snapshot._formats.tensorflow.read.source import _TensorFlowSource
from snapshot._preview import render_fragment, render_page, sampling
from tests.generate import record_type

BOTH = pytest.mark.parametrize("render", [render_page, render_fragment])


def test_what_a_page_shows(preview):
    records = [{"n": n % 3, "words": "a" * n, "kind": "xy"[n < 5]} for n in range(20)]
    page = preview(records, attrs={"split": "train"})
    for words in ["20 records 3 fields", "n int64", "160 B raw", "split train", "every record"]:
        assert words in page.text
    assert page.bars(0) == {"0": 7, "1": 7, "2": 6}
    assert page.bars(1) == {str(n): 1 for n in range(20)}
    assert "2 distinct 'x' 75% 'y' 25%" in page.text
    assert "# n words kind 0 0 '' 'y' 1 1 'a' 'y'" in page.text


@BOTH
def test_stored_text_stays_text(preview, render):
    text = "\"'><script src=//x>&amp;\0\u202e"
    records = [{text: text, "bytes": text.encode(), "list": [{text: [text]}]}] * 4
    page = preview(records, render=render, attrs={text: text}, graph_hash=text)
    assert r"'><script src=//x>&amp;\x00\u202e" in page.text
    assert not {"script", "a", "link", "iframe"} & {element.tag for element in page.root.iter()}
    assert not [element for element in page.root.iter() if "src" in element.attrib]
    assert not re.search("[\0\u202e]", page.html)


def test_a_fragment_styles_nothing_around_it(preview):
    page = preview([1], render=render_fragment)
    (sheet,) = re.findall("<style>(.*)</style>", page.html, re.DOTALL)
    selectors = [s.strip() for rule in re.findall("([^{}]+){", sheet) for s in rule.split(",")]
    assert selectors
    assert all(selector.startswith(".snapshot-preview") for selector in selectors)
    assert "mathjax_ignore" in page.root.get("class")


@BOTH
@pytest.mark.parametrize("format", ["snapshot", "tensorflow"])
def test_no_records(preview, render, format):
    schema = Schema({"x": snapshot.Field("int8")})
    assert "x int8" in preview([], render=render, schema=schema, format=format).text
    assert "0 records" in preview([], render=render).text


@pytest.mark.parametrize("seed", range(40))
def test_records_of_every_kind(preview, seed):
    schema, make = record_type(np.random.default_rng(seed), given=True)
    with warnings.catch_warnings(action="error"):
        page = preview([make() for _ in range(12)], schema=Schema(schema))
    assert "12 records" in page.text


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (np.array([-(2**63), 0, 2**63 - 1]), "-9,223,372,036,854,775,808", "854,775,807"),
        (np.array([2**64 - 2, 2**64 - 1], np.uint64), "709,551,614", "709,551,615"),
        (np.array([-1.7e308, 0.5, 1.7e308]), "-1.7e+308", "1.7e+308"),
        (np.array([1.00001, 1.00002]), "1.00001", "1.00002"),
        (np.array(["2024-01-01", "2024-03-01"], "M8[D]"), "2024-01-01", "2024-03-01"),
        ([Decimal("1.5"), Decimal("2.5")], "1.5", "2.5"),
    ],
)
def test_histograms_hold_every_value(preview, values, low, high):
    page = preview(list(values))
    assert sum(page.bars().values()) == len(values)
    first, last = page.root.find(".//div[@class='sp-axis']")
    assert first.text.endswith(low)
    assert last.text.endswith(high)


def test_nulls_and_values_that_are_not_finite_are_counted(preview):
    page = preview([None, 0.5, 1.5, np.nan, np.inf])
    assert "20% null" in page.text
    assert "mean 1, sd 0.5, 1 NaN, 1 infinite" in page.text


def test_lengths(preview):
    assert preview([np.ones(n) for n in (1, 1, 3)]).bars() == {"1": 2, "3": 1}
    assert preview([["a"] * n for n in (1, 1, 3)]).bars() == {"1": 2, "3": 1}
    assert preview([Ragged(np.ones(n), [[0, n]]) for n in (1, 1, 3)]).bars() == {"1": 2, "3": 1}


@pytest.mark.parametrize("count", [sampling.MAX_RECORDS + 1, 100_000])
def test_the_sample_is_spread_and_repeatable(preview, count):
    table = pa.table({"n": np.arange(count), "phase": np.arange(count) % 25})
    page = preview(table)
    assert "a sample of up to 2,048 records" in page.text
    assert len(page.bars(0)) >= 39
    assert len(page.bars(1)) == 25
    assert page.bars(0) == preview(table).bars(0)


@pytest.mark.parametrize("length", [2049, 2100, 4095, 10**12])
@pytest.mark.parametrize("num_places", [1, 3, 100, 128])
def test_sampled_indices_are_distinct_and_in_range(length, num_places):
    indices = sampling._spread_indices(length, num_places, 2048 // num_places).tolist()
    assert len(set(indices)) == len(indices) > 1900
    assert 0 <= min(indices) <= max(indices) < length


def test_a_view_shows_its_own_fields_and_dtypes(preview):
    records = [(1, np.full(20_000, 0.1), "a")] * 2
    page = preview(records, view=lambda snap: snap.select(1, 2).cast({0: "float16"}))
    assert "0 float16[20000]" in page.text
    assert "312.5 KiB raw" in page.text
    assert "values 0.09998 100%" in page.text


def test_many_fields(preview):
    record = {f"f{n}": n for n in range(600)}
    page = preview([record])
    assert "f539 int64" in page.text
    assert "and 60 more fields" in page.text


def test_huge_values_are_not_loaded(tmp_path):
    size = 32 << 20
    record = {
        "volume": np.zeros((128, 512, 512), np.uint8),
        "blob": bytes(size),
        "ragged": Ragged(np.zeros(size, np.uint8), [[0, size]]),
    }
    snapshot.write(tmp_path / "s", [record])
    with snapshot.open(tmp_path / "s") as snap:
        tracemalloc.start()
        try:
            html = render_page(source_of(snap))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < size // 2
    for words in ("middle slices", "33,554,432", "too large to sample"):
        assert words in html


def test_a_tensorflow_stream_is_read_only_at_its_start(preview, monkeypatch):
    monkeypatch.setattr(_TensorFlowSource, "_survey", lambda *_: pytest.fail("a whole pass"))
    options = {"format": "tensorflow", "compression": "gzip"}
    page = preview(pa.table({"n": np.arange(5000)}), **options)
    assert "5,000 records claimed" in page.text
    assert "the first 2,048 records" in page.text
    assert "7 records 1 field" in preview(range(7), **options).text
