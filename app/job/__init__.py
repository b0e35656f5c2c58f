"""Builds the job from its lines and facts, once. It knows no producer's wording."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.job.clock import set_times
from app.job.run import Run
from app.job.runs import split_runs
from app.job.runs.folders import launches_of
from app.job.runs.mixtures import mixed_sources
from parsers.facts import Fact, Mark
from parsers.lines import Line, Twin


@dataclass(frozen=True)
class Job:
    runs: Sequence[Run]  # In order.
    year_known: bool
    unordered: Sequence[str]  # Logs of separate launches that had to be read as one.
    is_pasted: bool  # Its runs are a post's examples, and do not follow from each other.


def job_of(
    lines: Sequence[Line],
    facts: Sequence[Fact],
    exit_code: int | None = None,
    is_partial: bool = False,
    twins: Sequence[Twin] = (),
) -> Job:
    """Only a job of one run gets its twins."""
    year_known = set_times(lines)
    launches = launches_of(lines, facts)
    parts = split_runs(lines, facts, launches) or [([], [])]
    runs: list[Run] = []
    is_pasted = sum(any(isinstance(f, Mark) and f.kind == "excerpt" for f in own) for _, own in parts) > 1
    twins = twins if len(parts) == 1 else ()
    for number, part in enumerate(parts):
        previous = runs[-1] if runs and not is_pasted else None
        runs.append(Run(*part, number, previous, exit_code if part is parts[-1] else None, is_partial, twins))
    return Job(runs, year_known, launches.unordered or mixed_sources(*parts[-1]), is_pasted)
