"""Takes back the names that only looked like a process's: the numbers of a list, and a rank in quoted text."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from parsers.facts import Fact, Membership
from parsers.lines import KEY_SEPARATOR, Line, Speaker

_IN_A_SENTENCE = re.compile(r"[a-z]{2}[ ,:]+['\"`(]?\[rank\d+\]:")


def drop_false_names(lines: Sequence[Line], facts: Sequence[Fact]) -> None:
    witnesses = {fact.line.speaker for fact in facts if fact.by == "worker"}
    nobody: dict[str, Speaker] = {}
    for line in (*_listed(lines, witnesses), *_quoted(lines, facts, witnesses)):
        unnamed = nobody.setdefault(line.file, Speaker(line.file, KEY_SEPARATOR * 3))
        line.speaker, line.body_start = unnamed, 0


def _listed(lines: Sequence[Line], witnesses: set[Speaker]) -> list[Line]:
    """srun labels nearly every line, and each task prints more than one. A list is a short run among other lines."""
    labelled: dict[str, list[Line]] = defaultdict(list)
    others: Counter[str] = Counter()
    for line in lines:
        if line.speaker.task is not None:
            labelled[line.file].append(line)
        elif line.kind != "launcher":
            others[line.file] += 1
    false = []
    for file, rows in labelled.items():
        speakers = {line.speaker for line in rows}
        is_proven = any(speaker in witnesses or speaker.rank is not None or speaker.pid for speaker in speakers)
        tasks = [line.speaker.task or 0 for line in rows]
        is_a_list = all(later in (earlier + 1, tasks[0]) for earlier, later in pairwise(tasks))
        if not is_proven and is_a_list and others[file] > 1 and len(set(tasks)) > 1:
            false += rows
    return false


def _quoted(lines: Sequence[Line], facts: Sequence[Fact], witnesses: set[Speaker]) -> list[Line]:
    """A rank that gives no fact, and whose tag stands in a sentence or lies beyond the size that the ranks state."""
    claims = [fact for fact in facts if isinstance(fact, Membership) and fact.rank is not None and fact.group_size]
    size = max((claim.group_size or 0 for claim in claims), default=0) if len(claims) > 1 else 0
    real = {speaker.rank for speaker in witnesses} | {None}
    return [
        line
        for line in lines
        if line.speaker.rank not in real
        and (0 < size <= (line.speaker.rank or 0) or _IN_A_SENTENCE.search(line.text, line.body_start))
    ]
