"""Tells a job's runs apart: restarts, requeues, retry loops, and older logs that were left in the folder."""

from collections import defaultdict
from collections.abc import Sequence

from app.job.runs.folders import Launches
from app.job.runs.pasted import pasted_run_finder
from app.job.runs.restarts import attempt_finder
from parsers.facts import Exit, Fact, Identity, Stop, Trouble
from parsers.lines import Line

Part = tuple[list[Line], list[Fact]]
_MOST_RUNS = 50  # Any earlier ones are read as one.


def split_runs(lines: Sequence[Line], facts: Sequence[Fact], launches: Launches) -> list[Part]:
    by_launch: dict[tuple[int, int], Part] = defaultdict(lambda: ([], []))
    pasted = pasted_run_finder(lines, facts)
    for line in lines:
        by_launch[launches.numbers[line.file], pasted(line)][0].append(line)
    for fact in facts:
        by_launch[launches.numbers[fact.line.file], pasted(fact.line)][1].append(fact)
    runs: dict[tuple[tuple[int, int], int], Part] = defaultdict(lambda: ([], []))
    for number, (own_lines, own_facts) in by_launch.items():
        attempt = attempt_finder(own_lines, own_facts)
        for line in own_lines:
            runs[number, attempt(line)][0].append(line)
        for fact in own_facts:
            runs[number, attempt(fact.line)][1].append(fact)
    ordered = [runs[key] for key in sorted(runs)]
    if len(ordered) > 1 and _is_flushed(*ordered[-1]):
        ordered[-2:] = [_joined(ordered[-2:])]
    oldest = ordered[: -_MOST_RUNS or None]
    return [_joined(oldest)] * bool(oldest) + ordered[-_MOST_RUNS:]


def _is_flushed(lines: Sequence[Line], facts: Sequence[Fact]) -> bool:
    """What a script printed at its start may sit in a buffer until it ends."""
    has_news = any(
        isinstance(fact, Trouble | Exit | Stop | Identity) or fact.tag.startswith("pasted") for fact in facts
    )
    return not (has_news or any(line.round and line.round.loop.may_be_training for line in lines))


def _joined(parts: Sequence[Part]) -> Part:
    return [line for lines, _ in parts for line in lines], [fact for _, facts in parts for fact in facts]
