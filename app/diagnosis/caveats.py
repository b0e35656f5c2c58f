"""What a reader should know before trusting the verdict, or the launcher's."""

from collections.abc import Iterator
from itertools import chain

from app.analysis import Analysis
from app.analysis.model import Proof
from app.catalogue.phrases import ranks_of
from app.job import Job
from app.job.run import Run
from app.wording import counted, duration, listed, name_ranks
from parsers.facts import Exit, Membership
from parsers.lines import LARGEST_RANK
from parsers.pattern import MOST_IN_RANGES
from parsers.sources import Intake

_OWN_FAILURES = ("outside", "failed")


def caveats(analysis: Analysis, job: Job, intake: Intake) -> Iterator[str]:
    run, verdict = analysis.run, analysis.verdict
    images = [problem.name for problem in intake.problems if "an image" in problem.reason]
    if images and verdict.node.kind == "stall":
        yield f"Images are not read, so {listed(images, most=2)} was not. Paste the text instead."
    if not run.lines:
        yield "The text reads as a description, with no output of a job in it. Paste what the job printed."
    if job.unordered:
        yield (
            f"Logs of different launches are mixed in {listed(job.unordered)}, with no times to part them by. "
            "They were read as one; send only the logs of the launch that you mean."
        )
    if len(job.runs) > 1:
        yield _which_run(run, job)
    if run.is_partial:
        yield "Not every part has arrived yet, so no rank is blamed for its silence."
    # A rank's own error, with its launcher's word on it, needs nothing earlier.
    is_settled = verdict.node.kind in _OWN_FAILURES and (run.facts.by("launcher") or run.facts.by("scheduler"))
    has_trouble = any(state.fact and state.fact.line.number for state in analysis.states.all)
    if has_trouble and not (run.coverage.has_start or is_settled):
        yield "Nothing here shows the job's start. If this is an excerpt, an earlier error may be missing."
    if run.facts.tagged("ray"):
        yield "Ray folded similar lines into one, so neither a rank's silence nor the ranks' agreement proves anything."
    if thinned := [gap.line.file for gap in run.facts.tagged("messages")]:
        yield (
            f"{listed(thinned)} had too many distinct error lines to read all. "
            "Each process's first and last of each kind were read, and some in between."
        )
    yield from _ranks_left_out(run)
    if truncated := sum(problem.kind == "truncated" for problem in intake.problems):
        were = "was" if truncated == 1 else "were"
        yield f"{counted(truncated, 'file')} {were} truncated, so the end of the story may be missing."
    unheard = {worker for worker in run.workers if not worker.was_heard_of}
    unheard -= set() if verdict.node.kind == "silent" else set(verdict.culprits)
    is_a_hang = analysis.graph.operations and verdict.node.kind not in (*_OWN_FAILURES, "died", "stop", "finish")
    if (is_a_hang or verdict.node.proof == Proof.UNSEEN) and (ranks := ranks_of(unheard)):
        has_strays = any(process.kind == "shared" for process in run.others)
        yield f"The upload has nothing {'that is known to be ' * has_strays}from {name_ranks(ranks)}."


def _ranks_left_out(run: Run) -> Iterator[str]:
    if (claimed := max((fact.group_size or 0 for fact in run.facts(Membership)), default=0)) > LARGEST_RANK:
        yield f"The logs speak of {claimed:,} ranks. The limit is {LARGEST_RANK:,}, so that size was not used."
    elif run.world.size and (silent := run.world.size - len(run.workers)) > MOST_IN_RANGES:
        yield f"{silent:,} of the {run.world.size:,} ranks printed nothing, and are too many to list."
    if any(len(exit.tasks) >= MOST_IN_RANGES for exit in run.facts(Exit)):
        yield f"Of a long range of tasks, only the first {MOST_IN_RANGES:,} are named here."


def _which_run(run: Run, job: Job) -> str:
    count = len(job.runs)
    if job.is_pasted:
        return f"The post shows {count} runs. The verdict is on the one from line {run.lines[0].number}."
    which = "the last" if run.number + 1 == count else f"run {run.number + 1}, since no later one got going"
    files = [list(dict.fromkeys(line.file for line in each.lines)) for each in job.runs]
    own = files.pop(run.number)
    if set(own).isdisjoint(others := list(dict.fromkeys(chain(*files)))):
        which += f", in {listed(own, most=3)}, and not on {listed(others, most=3)}"
    sizes = sorted({each.world.size for each in job.runs if each.world.size})
    unlike = f", which look like different jobs: of {listed(list(map(str, sizes)))} ranks" if len(sizes) > 1 else ""
    return f"The logs hold {count} runs{unlike}. The verdict is on {which}."


def clock_notes(run: Run) -> list[str]:
    return [
        f"The clock of {listed(hosts)} is about {duration(abs(offset))} {'ahead' if offset > 0 else 'behind'}; "
        "its times are shown corrected."
        for offset, hosts in list(run.skew.items())[:8]
    ]


def launcher_note(analysis: Analysis) -> str:
    run, culprits = analysis.run, set(analysis.verdict.culprits)
    named, launcher, calls = run.facts.tagged("root-cause"), "torchrun", "the root cause"
    if not named:
        named, launcher, calls = run.facts.tagged("mpirun")[:1], "mpirun", "the first to fail"
    states = (analysis.states.of.get(run.process_of(exit)) for exit in named)
    victims = [s.process for s in states if s and s.process not in culprits and (culprits or s.state == "waiting")]
    if not ranks_of(victims):
        return ""
    only = "it was only the first to exit" if len(victims) == 1 else "each was only the first on its node to exit"
    return f"{launcher} calls {name_ranks(ranks_of(victims))} {calls}; {only}."
