"""Matching streams by their timestamps."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from prep.geometry.cameras import slerp


def associate(
    first: Iterable[float], second: Iterable[float], limit: float, offset: float = 0.0
) -> list[tuple[float, float]]:
    """Pair stamps one to one, closest first, while |a - (b + offset)| is strictly under `limit`.

    The closest free pair always lies side by side on the merged timeline, so only neighbours enter the heap, and the
    time is O(n log n) whatever the limit.
    """
    line = sorted([(a, 0, a) for a in set(first)] + [(b + offset, 1, b) for b in set(second)])
    before, after = list(range(-1, len(line) - 1)), list(range(1, len(line) + 1))
    heap: list[tuple[float, float, float, int, int]] = []

    def offer(left: int, right: int) -> None:
        if left >= 0 and right < len(line) and line[left][1] != line[right][1]:
            a, b = (line[left], line[right]) if line[left][1] == 0 else (line[right], line[left])
            if abs(a[0] - b[0]) < limit:
                heapq.heappush(heap, (abs(a[0] - b[0]), a[2], b[2], left, right))

    for index in range(len(line)):
        offer(index, index + 1)
    pairs, taken = [], set[int]()
    while heap:
        _, a, b, left, right = heapq.heappop(heap)
        if left in taken or right in taken:
            continue
        pairs.append((a, b))
        taken |= {left, right}
        left, right = before[left], after[right]
        if left >= 0:
            after[left] = right
        if right < len(line):
            before[right] = left
        offer(left, right)
    return sorted(pairs)


class Trajectory:
    """Positions and quaternions over time: three and then four numbers for each stamp."""

    def __init__(self, records: Mapping[float, Sequence[float]]) -> None:
        self._records, self._stamps = records, sorted(records)

    def at(self, stamp: float, max_gap: float) -> list[float] | None:
        """The interpolated record, or None outside the track and inside a gap longer than `max_gap`."""
        if stamp in self._records:
            return list(self._records[stamp])
        index = bisect_left(self._stamps, stamp)
        if not 0 < index < len(self._stamps):
            return None
        start, end = self._stamps[index - 1 : index + 1]
        if round(end - start, 6) > max_gap:
            return None
        a, b, share = self._records[start], self._records[end], (stamp - start) / (end - start)
        return [p + share * (q - p) for p, q in zip(a[:3], b[:3], strict=True)] + slerp(a[3:], b[3:], share)
