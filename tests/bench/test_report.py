"""The pages that are rendered from the benchmark's results."""

import pytest

from bench import names, report
from bench.lines import QUESTIONS
from bench.results import DEFAULT_PATH, Results, Setup


@pytest.fixture
def results():
    results = Results(Setup(1, "a machine", {"numpy": "2.0"}))
    results.record("scan", "rows", {"time": {names.OURS: [2], names.IPC: [1], names.PARQUET: [6]}})
    results.record("scan", "images", {"time": {names.OURS: [1], names.IPC: [120]}})
    return results


def test_only_measured_questions_are_answered(results):
    assert report.page_sections(results, "chart.svg")["answers"].splitlines() == [
        "## How fast is reading everything?",
        "",
        next(question.note for question in QUESTIONS if "scan" in question.lines),
        "",
        "| Time | Workload | snapshot | Arrow IPC | Parquet |",
        "| --- | --- | --- | --- | --- |",
        "| Open and read all to Arrow | rows | 2 s | **1 s (0.5×)** | 6 s (3×) |",
        "|  | images | 1 s | 120 s (120×) |  |",
    ]


def test_losses_are_to_peers_and_not_to_baselines(results):
    results.record("write", "rows", {"time": {names.OURS: [2], names.MEMCPY: [1]}})
    rows = report.page_sections(results, "chart.svg")["losses"].splitlines()[2:]
    assert rows == ["| Open and read all to Arrow | Arrow IPC | rows 2× |"]


def test_the_headline_spans_the_workloads(results):
    headline = report.readme_sections(results)["headline"]
    assert "| Measurement | Arrow IPC | Parquet |" in headline
    assert "| Open and read all to Arrow | 0.50 to 120 | 3.0 |" in headline


def test_filling_replaces_only_what_is_between_the_markers():
    page = report.fill("a <!-- x -->old<!-- /x --> b", {"x": "new"})
    assert page == "a <!-- x -->\n\nnew\n\n<!-- /x --> b"
    with pytest.raises(ValueError, match="no <!-- chart -->"):
        report.fill(page, {"chart": ""})


def test_the_pages_show_the_stored_results():
    results = Results.load(DEFAULT_PATH)
    page, readme = report.PAGE.read_text("utf-8"), report.README.read_text("utf-8")
    assert report.fill(page, report.page_sections(results, "performance.svg")) == page
    assert report.fill(readme, report.readme_sections(results)) == readme
