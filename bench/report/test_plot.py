"""Checks, on made-up figures, that plot.py draws each median in its place."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import unittest
from xml.etree import ElementTree

import plot

NETWORKS = [
    "clean\ttwo-hosts\tip\te0\t0.1\t-\t-",
    "loss-0.1%\ttwo-hosts\tip\te0\t1\tclean\tLOSS=1",
    "loss-1%\ttwo-hosts\tip\te0\t1\tclean\tLOSS=10",
    "no-offload-loss\ttwo-hosts\tip\te0\t1\tno-offload\tOFFLOAD=off LOSS=10",
]
HEADING = "round\tnetwork\ttransport\tmetric\tbytes\tvalue\tunit"


def rounds(network: str, transport: str, metric: str, size: int, *values: float) -> list[str]:
    return [
        f"{number}\t{network}\t{transport}\t{metric}\t{size}\t{value}\tunit"
        for number, value in enumerate(values, start=1)
    ]


FIGURES = [
    HEADING,
    *rounds("clean", "rdmud", "latency", 8, 9, 100, 10),
    *rounds("clean", "btl-tcp", "latency", 8, 18, 22),
    *rounds("clean", "rdmud", "latency", 4096, 30),
    *rounds("clean", "rdmud", "latency", 64, 12),
    *rounds("clean", "rdmud", "bandwidth", 1048576, 4000),
    *rounds("loss-1%", "rdmud", "latency", 8, 36, 400, 40),
    *rounds("loss-1%", "rdmud", "bandwidth", 1048576, 3000),
    *rounds("no-offload-loss", "rdmud", "latency", 8, 77),
]


def drawn(by_size: bool) -> list[tuple[list[str], dict[str, list[list[float]]]]]:
    """Returns each panel's horizontal labels, and the points of its lines."""
    figure = plot.draw(plot.read_medians(FIGURES), plot.read_losses(NETWORKS), by_size)
    return [
        (
            [label.get_text() for label in axes.get_xticklabels()],
            {line.get_label(): line.get_xydata().tolist() for line in axes.lines},
        )
        for axes in figure.axes
    ]


def printed(by: str, figures: list[str]) -> bytes:
    with tempfile.NamedTemporaryFile("w") as networks:
        print(*NETWORKS, sep="\n", file=networks, flush=True)
        command = [sys.executable, plot.__file__, by, "-", networks.name]
        return subprocess.check_output(command, input="\n".join(figures).encode())


class PlotTest(unittest.TestCase):
    def test_against_size(self) -> None:
        lines = {"rdmud": [[8, 10], [64, 12], [4096, 30]], "btl-tcp": [[8, 20]]}
        self.assertEqual(drawn(by_size=True), [(["8 B", "64 B", "4 KiB"], lines)])

    def test_against_loss(self) -> None:
        latency = {"rdmud": [[0, 10], [1, 40]], "btl-tcp": [[0, 20]]}
        bandwidth = {"rdmud": [[0, 4000], [1, 3000]]}
        self.assertEqual(drawn(by_size=False), [(["0%", "1%"], latency), (["0%", "1%"], bandwidth)])

    def test_prints_the_same_svg_each_time(self) -> None:
        svg = printed("by=loss", FIGURES)
        self.assertIn("8 B latency, us", ElementTree.fromstring(svg).itertext())
        self.assertEqual(svg, printed("by=loss", FIGURES))

    def test_prints_nothing_without_two_points(self) -> None:
        self.assertEqual(printed("by=size", FIGURES[:2]), b"")
        self.assertEqual(printed("by=loss", [HEADING]), b"")


if __name__ == "__main__":
    unittest.main()
