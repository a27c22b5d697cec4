"""From relations between points to a sparse map of relative depth."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter

import numpy as np

from prep.fields import Array, Size

type Point = tuple[int, int]
type Edge = tuple[Point, Point]


def _graph(edges: Iterable[Edge]) -> dict[Point, list[Point]]:
    graph = defaultdict(list)
    for start, end in edges:
        graph[start].append(end)
    return dict(graph)


def _reaches(graph: Mapping[Point, list[Point]], start: Point, goal: Point) -> bool:
    seen, waiting = {start}, [start]
    while waiting:
        new = set(graph.get(waiting.pop(), ())) - seen
        seen |= new
        waiting += new
    return goal in seen


def _longest_chains(edges: Iterable[Edge]) -> dict[Point, int]:
    graph, lengths = _graph(edges), dict[Point, int]()
    for point in TopologicalSorter(graph).static_order():
        lengths[point] = max((lengths[end] + 1 for end in graph.get(point, ())), default=0)
    return lengths


def rank_map(pairs: Array, size: Size) -> tuple[Array, int]:
    """The map of `pairs`, and how many of them it leaves out because they lie on a cycle.

    A point's value is its place along the longest chain through it: 0 with nothing nearer, 1 with nothing farther.
    """
    edges = [((yb, xb), (ya, xa)) if sign > 0 else ((ya, xa), (yb, xb)) for ya, xa, yb, xb, sign in pairs.tolist()]
    graph = _graph(edges)
    sound = [(near, far) for near, far in edges if not _reaches(graph, far, near)]
    behind, ahead = _longest_chains(sound), _longest_chains((far, near) for near, far in sound)
    ranks = np.full(size, np.nan, np.float32)
    for point, steps in ahead.items():
        ranks[point] = steps / (steps + behind[point])
    return ranks, len(edges) - len(sound)
