"""Sums up the laps of `compare` in rows, and prints them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from .stacks import DECODING, HAND_OVER, REST
from .stopwatch import FAST, Names
from .trials import WARM_UP, Step


class Row(NamedTuple):
    name: str
    before: float  # seconds per sample
    after: float
    path: str


def _seconds_per_sample(timed: list[Step], watched: list[Step]) -> dict[Names, float]:
    """Share the time of one pass among the rows, as the looks at another found them."""
    laps, samples = [step.lap for step in timed if step.lap], sum(step.samples for step in timed if step.lap)
    if not laps:
        raise ValueError(f"dataset ended too soon: it must repeat, and a worker needs more than {WARM_UP} batches")
    rows: defaultdict[Names, float] = defaultdict(float, {(REST,): 1e-9})  # which gets it all if there was no look
    for names, _, weight in [look for step in watched if step.lap for look in step.lap.looks]:
        rows[names] += weight
    scale = sum(lap.seconds for lap in laps) / sum(rows.values())
    if elsewhere := sum(lap.hand_over_seconds for lap in laps):
        rows[HAND_OVER,] += elsewhere / scale
    return {names: weight * scale / samples for names, weight in rows.items()}


def _grouped(rows: list[Names]) -> list[Names]:
    """Put the names in groups, so that each fused run is within one. Stock runs those steps apart."""
    groups: list[Names] = []
    for names in dict.fromkeys(rows):
        overlapping = [group for group in groups if set(group) & set(names)]
        place = groups.index(overlapping[0]) if overlapping else len(groups)
        groups = [group for group in groups if group not in overlapping]
        groups.insert(place, tuple(dict.fromkeys(sum(overlapping, ()) + names)))
    return sorted(groups, key=lambda group: {DECODING: -1, HAND_OVER: 1, REST: 2}.get(group[0], 0))


def rows_of(timed: list[list[Step]], watched: list[list[Step]]) -> list[Row]:
    """Make a row for whatever ran, and last their sum. Each argument has stock's steps and then the plugin's."""
    sides = list(map(_seconds_per_sample, timed, watched))
    noted = [row for step in watched[1] if step.lap for row in step.lap.paths.items()]
    rows = []
    for group in _grouped([*(names for names, _ in noted), *sides[0], *sides[1]]):
        before, after = (sum(seconds for names, seconds in side.items() if names[0] in group) for side in sides)
        found = {path for names, paths in noted if names[0] in group for path in paths}
        parts = sorted(found, key=lambda path: (path != FAST, path))
        if after and group != (REST,) and all(path.startswith("not fused") for path in parts):
            parts.insert(0, "not covered")
        rows.append(Row(" + ".join(group), before, after, "; ".join(parts)))
    return [*rows, Row("all", sum(row.before for row in rows), sum(row.after for row in rows), "")]


def most_of_the_rest(watched: list[Step]) -> str:
    """Name the functions that take a tenth or more of the rest, or at least half as much as the largest."""
    weights: defaultdict[str, float] = defaultdict(float)
    for names, function, weight in [look for step in watched if step.lap for look in step.lap.looks]:
        weights[function] += weight * (names == (REST,))
    shares = sorted(((weight / (sum(weights.values()) or 1), name) for name, weight in weights.items()), reverse=True)
    return ", ".join(f"{name} ({share:.0%})" for share, name in shares if share >= min(0.1, shares[0][0] / 2))


@dataclass(frozen=True)
class Report:
    """What `compare` found. It prints as a table."""

    identical: bool | None  # None if the dataset does not repeat itself even without the plugin
    speedup: float
    samples: int
    _rows: tuple[Row, ...]  # the last is the sum of the others
    _first_difference: int | None
    _most_of_the_rest: str

    def __str__(self) -> str:
        title = "CPU ms per sample"
        width = max(len(title), *(len(row.name) for row in self._rows))
        lines = [f"{title:{width}}  {'stock':>8}  {'plugin':>8}  {'gain':>6}"]
        for name, before, after, path in self._rows:
            gain = f"{before / after:5.1f}x" if before and after else " " * 6
            lines.append(f"{name:{width}}  {before * 1e3:8.3f}  {after * 1e3:8.3f}  {gain}  {path}".rstrip())
        if self.identical is None:
            lines.append(
                "The samples cannot be compared: even without the plugin, the same seeds give other ones. "
                "The dataset has randomness or state of its own."
            )
        elif self.identical:
            lines.append(f"All {self.samples} samples are identical.")
        else:
            lines.append(f"The samples differ, first at number {self._first_difference} of those that were drawn.")
        *parts, whole = self._rows
        largest = max(parts, key=lambda row: row.after)
        lines.append(f"The largest share that is left: {largest.name}, {largest.after / (whole.after or 1):.0%}.")
        if largest.name == REST and self._most_of_the_rest:
            lines.append(f"Most of that is {self._most_of_the_rest}.")
        return "\n".join(lines)

    __repr__ = __str__
