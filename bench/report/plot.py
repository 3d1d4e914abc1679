"""Draws latency and bandwidth side by side, and prints the figure as SVG.

    python3 plot.py by=size|by=loss FIGURES NETWORKS

FIGURES is a run's figures.tsv, and NETWORKS is bench/tables/networks with tabs between its fields.
With by=size, the medians are drawn against the size, on the run's first network. With by=loss, they
are drawn against the loss of each network that is `clean` or has that as its baseline. Nothing is
printed unless there are two points to join.
"""

from __future__ import annotations

import argparse
import csv
import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

# Readers who are colour-blind can tell these apart, and the markers also serve in print.
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "os^vD"
MOST_SIZE_LABELS = 7
MIB = 1024 * 1024


class Key(NamedTuple):
    network: str
    transport: str
    metric: str
    size: int


class Panel(NamedTuple):
    title: str
    ticks: dict[int, str]  # the label of each position on the horizontal axis
    lines: dict[str, dict[int, float]]  # each transport's median at each position


def read_medians(lines: Iterable[str]) -> dict[Key, float]:
    """Returns the median over the rounds of each figure, in order of first appearance."""
    rounds: dict[Key, list[float]] = defaultdict(list)
    for row in csv.DictReader(lines, delimiter="\t"):
        key = Key(row["network"], row["transport"], row["metric"], int(row["bytes"]))
        rounds[key].append(float(row["value"]))
    return {key: statistics.median(values) for key, values in rounds.items()}


def read_losses(lines: Iterable[str]) -> dict[str, float]:
    """Returns the loss, in percent, of `clean` and of each network with that baseline."""
    losses = {}
    for name, _, _, _, _, baseline, settings in csv.reader(lines, delimiter="\t"):
        if "clean" in (name, baseline):
            per_thousand = re.search(r"LOSS=(\d+)", settings)
            losses[name] = int(per_thousand[1]) / 10 if per_thousand else 0
    return losses


def size_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (1024, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def size_panel(medians: dict[Key, float], metric: str, title: str) -> Panel:
    panel = Panel(title, {}, defaultdict(dict))
    first_network = next((key.network for key in medians), None)
    for key, median in medians.items():
        # A logarithmic axis has no place for an empty message.
        if key.network == first_network and key.metric == metric and key.size > 0:
            panel.ticks[key.size] = size_text(key.size)
            panel.lines[key.transport][key.size] = median
    return panel


def loss_panel(
    medians: dict[Key, float], losses: dict[str, float], metric: str, size: int, title: str
) -> Panel:
    panel = Panel(title, {}, defaultdict(dict))
    for network, loss in losses.items():
        position = len(panel.ticks)
        for key, median in medians.items():
            if (key.network, key.metric, key.size) == (network, metric, size):
                panel.ticks[position] = f"{loss:g}%"
                panel.lines[key.transport][position] = median
    return panel


def draw_panel(axes: Axes, panel: Panel, by_size: bool, transports: list[str]) -> None:
    for transport, points in panel.lines.items():
        index = transports.index(transport)
        positions = sorted(position for position in points if points[position] > 0)
        axes.plot(
            positions,
            [points[position] for position in positions],
            label=transport,
            color=COLOURS[index % len(COLOURS)],
            marker=MARKERS[index % len(MARKERS)],
            markersize=4,
            clip_on=False,
            zorder=3 + len(transports) - index,  # The subject of the run lies on top.
        )
    ticks = sorted(panel.ticks)
    if by_size:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        ticks = ticks[:: 1 + (len(ticks) - 1) // MOST_SIZE_LABELS]
    axes.set_xticks(ticks)
    axes.set_xticklabels([panel.ticks[tick] for tick in ticks])
    axes.set_xlabel("Message size" if by_size else "Packet loss")
    axes.set_yscale("log")
    # Whole powers of ten at both ends give even a flat line a scale.
    powers = [math.floor(math.log10(y)) for line in axes.lines for y in line.get_ydata()]
    axes.set_ylim(10 ** min(powers, default=0), 10 ** (max(powers, default=0) + 1))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color="#dddddd")
    axes.set_title(panel.title)


def draw(medians: dict[Key, float], losses: dict[str, float], by_size: bool) -> Figure | None:
    """Returns the figure, or None if neither panel has two points to join."""
    if by_size:
        panels = [
            size_panel(medians, "latency", "Latency, us"),
            size_panel(medians, "bandwidth", "Bandwidth, MB/s"),
        ]
    else:
        panels = [
            loss_panel(medians, losses, "latency", 8, "8 B latency, us"),
            loss_panel(medians, losses, "bandwidth", MIB, "1 MiB bandwidth, MB/s"),
        ]
    panels = [panel for panel in panels if len(panel.ticks) >= 2]
    if not panels:
        return None

    transports = list(dict.fromkeys(name for panel in panels for name in panel.lines))
    figure = Figure(figsize=(5 * len(panels), 3.8), constrained_layout=True)
    for column, panel in enumerate(panels, start=1):
        draw_panel(figure.add_subplot(1, len(panels), column), panel, by_size, transports)
    legend = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.axes[0].legend(legend.values(), legend.keys())
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("by", choices=("by=size", "by=loss"))
    parser.add_argument("figures", type=argparse.FileType())
    parser.add_argument("networks", type=argparse.FileType())
    arguments = parser.parse_args()
    medians, losses = read_medians(arguments.figures), read_losses(arguments.networks)
    figure = draw(medians, losses, by_size=arguments.by == "by=size")
    if figure is not None:
        # With a fixed salt and no date, the same figures give the same file.
        with matplotlib.rc_context({"svg.hashsalt": "rdmud", "svg.fonttype": "none"}):
            figure.savefig(sys.stdout.buffer, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
