"""The words that hangs share: the chain of waits, and the ranks' stacks side by side."""

from collections.abc import Sequence

from app.analysis import Analysis
from app.analysis.model import Cause, Operation, ProcessState
from app.analysis.operations import chain_to
from app.analysis.waits import stack_line
from app.catalogue.entry import Cite, Comparison, Variant, cite
from app.catalogue.phrases import Who, at_line, ranks_of, sentences
from app.job.index import group_by
from app.job.process import Process
from app.report import WaitLink
from app.wording import duration
from parsers.facts import Wait
from parsers.frames import call_site, user_frame

_MOST_LINKS = 12
_MOST_FRAMES = 30


def nearest_operation(analysis: Analysis, processes: Sequence[Process]) -> Operation | None:
    operations = analysis.graph.operations
    return next(iter(chain_to(operations, processes)[-1:] or operations), None)


def group_name(analysis: Analysis, wait: Wait) -> str:
    if wait.group is None:
        return ""
    if analysis.run.groups.is_world(wait.group):
        return "the default group"
    return f"group {wait.group[:12]}" + (
        f" ({wait.description})" if wait.description not in (None, "", "undefined") else ""
    )


def wait_chain(analysis: Analysis, operations: Sequence[Operation]) -> list[WaitLink]:
    """Sibling groups that stall in the same way are one link."""
    places = {operation: place for place, operation in enumerate(operations)}
    siblings = group_by(operations, lambda each: (each.first.description or each.first.group, each.first.what))
    links = [
        WaitLink(
            operation=alike[0].first.what,
            group=group_name(analysis, alike[0].first)
            if len(alike) == 1
            else sentences(str(len(alike)), alike[0].first.description, "groups"),
            waiting=ranks_of(waiter.process for operation in alike for waiter in operation.waiters),
            waiting_for=ranks_of(process for operation in alike for process in operation.lacks),
        )
        for alike in sorted(siblings, key=lambda alike: places[alike[0]])[-_MOST_LINKS:]
    ]
    return links if len(operations) > 1 else []


def cite_waits(waiters: Sequence[ProcessState], doing: str = "") -> Cite:
    first = next((waiter.wait for waiter in waiters if waiter.wait.operation), waiters[0].wait)
    alike = [waiter.process for waiter in waiters if waiter.wait.what == first.what or not waiter.wait.operation]
    return Cite(
        first.line,
        f"{Who(alike)} {doing or f'waited in {first.what}'}{at_line(first)}",
        first.highlight,
        len(alike) - 1,
    )


def how_sure(cause: Cause, analysis: Analysis) -> str:
    """For a hang in which nobody times out."""
    if quiet := analysis.run.ending.quiet:
        return f"Nothing followed for {duration(quiet)}."
    return "A log that was merely cut short looks the same." if cause.confidence == "low" else ""


def stacks_side_by_side(analysis: Analysis, odd: Sequence[Process]) -> Comparison | None:
    stacks = analysis.states.stacks
    variants = []
    for alike in group_by(stacks, lambda worker: call_site(stacks[worker].frames))[:8]:
        stack = stacks[alike[0]]
        label = str(user_frame(stack.frames) or stack.frames[0])
        variants.append(Variant(label, alike, alike[0] in odd, stack.frames[:_MOST_FRAMES], cite(stack_line(stack))))
    return Comparison("stacks", "Where each rank stood", variants) if len(stacks) > 1 else None
