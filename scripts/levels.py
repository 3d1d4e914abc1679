#!/usr/bin/env python3
"""Checks that the library's modules form levels.

    scripts/levels.py [--show] FILE...

A module is a source file and the header of the same name. It depends on every module whose header
it includes, and on every module that defines a function which it names. No more than three modules
may depend on each other in a circle. With --show, the modules are printed level by level.
"""

import re
import sys
from pathlib import Path

LARGEST_CIRCLE = 3

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
INCLUDE = re.compile(r'^# *include "([^"]+)\.h"', re.MULTILINE)
DEFINITION = re.compile(r"^(?!static)\w[^;{}()#=]*?\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)

Graph = dict[str, set[str]]


def read_dependencies(files: list[Path]) -> Graph:
    texts: dict[str, str] = {}
    for file in files:
        module = str(file.with_suffix(""))
        texts[module] = texts.get(module, "") + COMMENT.sub("", file.read_text())
    homes = {name: module for module, text in texts.items() for name in DEFINITION.findall(text)}
    graph: Graph = {}
    for module, text in texts.items():
        # A prototype begins in the first column, and is no use of the function.
        statements = re.sub(r"^\w.*", "", text, flags=re.MULTILINE)
        called = {homes[name] for name in re.findall(r"\w+", statements) if name in homes}
        graph[module] = ((called | set(INCLUDE.findall(text))) & texts.keys()) - {module}
    return graph


def reachable_from(graph: Graph, start: str) -> set[str]:
    found, unvisited = {start}, [start]
    while unvisited:
        further = graph[unvisited.pop()] - found
        found |= further
        unvisited += further
    return found


def find_circles(graph: Graph) -> list[set[str]]:
    """Groups the modules that all depend on each other. Lower groups come first."""
    reach = {module: reachable_from(graph, module) for module in graph}
    circles = {frozenset(m for m in reach[module] if module in reach[m]) for module in graph}
    return [set(c) for c in sorted(circles, key=lambda c: (len(reach[min(c)]), min(c)))]


def show_levels(graph: Graph) -> None:
    levels: dict[str, int] = {}
    for circle in find_circles(graph):
        below = (levels[used] for module in circle for used in graph[module] - circle)
        levels |= dict.fromkeys(circle, 1 + max(below, default=0))
    for level in sorted(set(levels.values()), reverse=True):
        print(level, *sorted(module for module in levels if levels[module] == level))


def main(arguments: list[str]) -> int:
    graph = read_dependencies([Path(name) for name in arguments if name != "--show"])
    if "--show" in arguments:
        show_levels(graph)
    too_large = [circle for circle in find_circles(graph) if len(circle) > LARGEST_CIRCLE]
    for circle in too_large:
        print(f"These {len(circle)} modules depend on each other in a circle:")
        for module in sorted(circle):
            print(f"  {module} uses", *sorted(graph[module] & circle))
    return 1 if too_large else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
