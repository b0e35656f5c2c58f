"""Finds the logs that another holds whole: one sent twice, a step of a CI job, or the start of a longer copy."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from parsers.lines import Line
from parsers.scan import LogSize

_MOST_RIVALS = 8
_LINES_JUDGED = 50
_LINES_BY_CHANCE = 8
_FINE_TIME = re.compile(r"\d\d:\d\d:\d\d[.,]\d{3}")
_NAMES_A_PROCESS = re.compile(r"(?i)rank[_.=-]?\d|attempt_\d")


def copies_among(logs: Sequence[LogSize], lines: Sequence[Line], telling: set[Line]) -> Iterator[tuple[str, str]]:
    """Each with the log that holds it. Thinning may keep other rounds of each, but keeps all the `telling` lines."""
    if len(logs) < 2:
        return
    by_file: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        by_file[line.file].append(line)
    holders: dict[str, set[str]] = {own[0].text: set() for own in by_file.values()}
    for line in (line for line in lines if line.text in holders):
        if len(holders[line.text]) < _MOST_RIVALS:
            holders[line.text].add(line.file)
    sizes = {log.name: (log.bytes, -number) for number, log in enumerate(logs)}
    texts: dict[str, set[str]] = {}
    for name, own in by_file.items():
        for other in sorted(holders[own[0].text], key=sizes.__getitem__, reverse=True):
            if sizes[other] > sizes[name] and _could_be_one(name, other, own):
                held = texts[other] = texts.get(other) or {line.text for line in by_file[other]}
                if _is_held(own, held, telling):
                    yield name, other
                    break


def _is_held(lines: Sequence[Line], held: set[str], telling: set[Line]) -> bool:
    """A copy that was taken while the job ran may end in mid-line."""
    *whole, last = lines
    is_thinned = any(line.weight > 1 for line in lines)
    needed = (line for line in whole if line in telling or (line.kind == "script" and not is_thinned))
    return all(line.text in held for line in needed) and (
        (is_thinned and last not in telling) or any(text.startswith(last.text) for text in held)
    )


def _could_be_one(name: str, other: str, lines: Sequence[Line]) -> bool:
    """Two ranks may well print the very same lines, but not with the same rank, pid or millisecond."""
    if _without_number(name) == _without_number(other):
        return True
    if _NAMES_A_PROCESS.search(name) or re.sub(r"\d+", "", name) == re.sub(r"\d+", "", other):
        return False
    is_ranked = sum(line.speaker.rank is not None for line in lines[:_LINES_JUDGED]) > _LINES_BY_CHANCE
    return is_ranked or any(line.speaker.pid or _FINE_TIME.search(line.text) for line in lines[:_LINES_JUDGED])


def _without_number(name: str) -> str:
    return re.sub(r" \(\d+\)", "", name)
