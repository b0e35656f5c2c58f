"""Tells a job's runs apart: restarts, requeues, retry loops, and older logs that were left in the folder."""

from collections import defaultdict
from collections.abc import Sequence

from app.job.runs.folders import launch_of_files
from app.job.runs.restarts import attempt_finder
from parsers.facts import Fact
from parsers.lines import Line

_MOST_RUNS = 50  # Any earlier ones are read as one.


def split_runs(lines: Sequence[Line], facts: Sequence[Fact]) -> list[tuple[list[Line], list[Fact]]]:
    launch = (
        launch_of_files(lines, facts) if len(files := {line.file for line in lines}) > 1 else dict.fromkeys(files, 0)
    )
    runs: dict[tuple[int, int], tuple[list[Line], list[Fact]]] = defaultdict(lambda: ([], []))
    for number in set(launch.values()):
        own_lines = [line for line in lines if launch[line.file] == number]
        own_facts = [fact for fact in facts if launch[fact.line.file] == number]
        attempt = attempt_finder(own_lines, own_facts)
        for line in own_lines:
            runs[number, attempt(line)][0].append(line)
        for fact in own_facts:
            runs[number, attempt(fact.line)][1].append(fact)
    ordered = [runs[key] for key in sorted(runs)]
    oldest = ordered[: -_MOST_RUNS or None]
    merged = [line for run in oldest for line in run[0]], [fact for run in oldest for fact in run[1]]
    return [merged] * bool(oldest) + ordered[-_MOST_RUNS:]
