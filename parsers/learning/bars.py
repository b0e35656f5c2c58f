"""Progress bars, whose shape is tqdm's or rich's, and whose description is the script's."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from parsers.learning import hints
from parsers.learning.templates import template_of
from parsers.lines import Line, Loop, Round

_BAR = re.compile(
    r"(?:\d+%\|[^|]*\| *(?P<count>\d{1,12})/(?P<total>\d{1,12})|(?<![\w./])(?P<open_count>\d{1,12}) ?[a-z]+)"
    r" \[(?P<elapsed>(?:\d{1,4}:)?\d{1,2}:\d\d)[^,\]]*, [^,\]]*(?P<postfix>[^\]]*)"
    r"|[━╸╺][━╸╺ ]* (?P<rich_count>\d{1,12})/(?P<rich_total>\d{1,12})"
    r" (?P<rich_elapsed>(?:\d{1,4}:)?\d{1,2}:\d\d).{0,40}?it/s(?P<rich_postfix>.*)"
)
_DECIMAL = re.compile(r"\d\.\d|\bnan\b")
_LAST_EPOCH = re.compile(r"\b(\d+) ?/ ?\1\b(?![-/])")
_LONGEST_BAR = 600


def read_bars(lines: Sequence[Line]) -> list[Line]:
    """Makes each drawing of a bar a round, and gives back the other lines."""
    bars: dict[tuple[str, str | None], list[tuple[Line, re.Match[str]]]] = defaultdict(list)
    others = []
    for line in lines:
        if ("/s" in line.text or "s/" in line.text) and (match := _BAR.search(line.body, 0, _LONGEST_BAR)):
            line.template = template_of(line.body[: match.start()]) + "|"
            bars[line.template, match["total"] or match["rich_total"]].append((line, match))
        else:
            others.append(line)
    losses = [line.position for line in others if "loss" in line.text and hints.LOSS.search(line.text)] if bars else []
    for (template, total), drawings in bars.items():
        counts = [int(match["count"] or match["open_count"] or match["rich_count"]) for _, match in drawings]
        loop = _loop(template.lower(), drawings, counts, losses)
        for (line, match), count in zip(drawings, counts, strict=True):
            is_last = total == str(count) and (
                not loop.is_nested or bool(_LAST_EPOCH.search(line.body, 0, match.start()))
            )
            elapsed = _seconds(match["elapsed"] or match["rich_elapsed"])
            line.round = Round(loop, count, is_last, int(total) if total else None, elapsed) if count else None
    return others


def _seconds(clock: str) -> int:
    return reduce(lambda total, part: 60 * total + int(part), clock.split(":"), 0)


def _loop(
    words: str, drawings: Sequence[tuple[Line, re.Match[str]]], counts: Sequence[int], losses: Sequence[int]
) -> Loop:
    """A bar is training's if it shows a metric or says so. One with no description may be a trainer's."""
    (first, _), (last, match) = drawings[0], drawings[-1]
    described = last.body[: match.start()].lower()
    has_metric = any(_DECIMAL.search(match["postfix"] or match["rich_postfix"] or "") for _, match in drawings) or bool(
        hints.LOSS.search(described)
    )
    is_bare = not re.search(r"[^\W\d]", words)
    restarts = any(2 * later < earlier for earlier, later in pairwise(counts))
    logs_losses = bisect_left(losses, first.position) < bisect_left(losses, last.position)
    is_other_work = bool(hints.EVALUATION.search(described) or hints.CHORE.search(described))
    is_training = not is_other_work and (has_metric or logs_losses or bool(hints.TRAINING.search(words)))
    likeness = 3 * is_training + 3 * has_metric + logs_losses + is_bare - (is_bare and restarts)
    gives_step = is_training or is_bare
    return Loop(
        "", likeness, gives_step, is_bar=True, is_bounded=True, is_nested="#" in words.lstrip("#"), is_hinted=True
    )
