"""The chart: a panel for each headline, with a row for each peer and a mark for each workload."""

from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from bench.comparison import against_peers
from bench.lines import HEADLINES, LINES
from bench.results import TIMES, Results
from bench.workloads import WORKLOADS

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "osD^vP"
_COLUMNS = 2
# The share of a peer's row over which its marks are spread, so that equal ones do not hide.
_SPREAD = 0.5


def draw(results: Results, path: Path) -> None:
    lines = [line for line in HEADLINES if line in results.lines]
    rows = ceil(len(lines) / _COLUMNS)
    figure = Figure(figsize=(9, 0.8 + 2 * rows), layout="constrained")
    handles: dict[object, Any] = {}
    for number, line in enumerate(lines, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, sharex=next(iter(figure.axes), None))
        axes.set_title(LINES[line].title, loc="left", fontsize=10, fontweight="bold")
        _draw_ratios(axes, against_peers(results, line))
        _style(axes)
        handles |= {mark.get_label(): mark for mark in axes.collections}

    figure.legend(handles.values(), handles, loc="outside upper right", ncols=6, frameon=False)
    figure.supxlabel(
        "The peer's time or size over snapshot's. To the right of the line, snapshot is better.",
        fontsize=10,
    )
    # Without a date or random ids, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "snapshot"}):
        figure.savefig(path, metadata={"Date": None})


def _draw_ratios(axes: Any, ratios: dict[str, dict[str, float]]) -> None:
    styles = zip(WORKLOADS, cycle(_COLOURS), cycle(_MARKERS))
    for slot, (workload, colour, marker) in enumerate(styles):
        shift = _SPREAD * ((slot + 0.5) / len(WORKLOADS) - 0.5)
        for row, by_workload in enumerate(ratios.values()):
            if workload in by_workload:
                x = by_workload[workload]
                axes.scatter(x, row + shift, s=22, color=colour, marker=marker, label=workload)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_ylim(len(ratios) - 0.5, -0.5)


def _style(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{TIMES}"))
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
