"""The chart: a bar for each workload on each line that has a goal against a peer."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench import names
from bench.goals import GOALS, Goal
from bench.lines import LINES
from bench.results import TIMES, Results
from bench.workloads import WORKLOADS

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
_BAR = 0.2


def draw(results: Results, path: Path) -> None:
    goals = [goal for goal in GOALS if goal.kind == "faster" and goal.against in names.PEERS]
    figure = Figure(figsize=(9, 1.2 + 0.6 * len(goals)), layout="constrained")
    axes = figure.subplots()
    for row, goal in enumerate(goals):
        _draw_goal(axes, row, goal, results)

    axes.set_yticks(range(len(goals)), [_label(goal) for goal in goals], fontsize=9)
    axes.set_ylim(len(goals) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{TIMES}"))
    axes.set_xlabel("Speed of snapshot relative to the peer; further right is faster")
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    handles = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    shown = {name: handles[name] for name in (*WORKLOADS, "goal") if name in handles}
    figure.legend(shown.values(), shown, loc="outside upper right", ncols=5, frameon=False)
    # Without a date or random ids, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "snapshot"}):
        figure.savefig(path, metadata={"Date": None})


def _draw_goal(axes: Any, row: int, goal: Goal, results: Results) -> None:
    for slot, (workload, colour) in enumerate(zip(WORKLOADS, _COLOURS, strict=True)):
        if measurement := results.lines.get(goal.line, {}).get(workload):
            y = row + (slot - (len(WORKLOADS) - 1) / 2) * _BAR
            axes.barh(y, goal.figure(measurement) - 1, _BAR, left=1, color=colour, label=workload)
            axes.plot(goal.bound_on(workload), y, "k|", markersize=9, mew=2, label="goal")


def _label(goal: Goal) -> str:
    return f"{LINES[goal.line].title.removesuffix(', per record')}\nagainst {goal.against}"
