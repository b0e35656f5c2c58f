"""Hangs before the first step in which every rank is stuck alike, so that none is missing and none times out."""

from collections.abc import Sequence

from app.analysis.model import Node, Proof
from app.analysis.states import States
from app.job.clock import before
from app.job.run import Run
from parsers.facts import Error, Fact, Position, Stack, Wait
from parsers.frames import BACKWARD, blocking_call, has_role, waits_for_a_build
from parsers.lines import Line


def stall_at_start(run: Run, states: States, failures: Sequence[Node]) -> Node | None:
    if run.work.rounds or run.ending.finish or run.ending.clean_exit or run.exit_code == 0:
        return None
    if failures:
        return _all_lost_their_device(run, failures)
    if any(state.wait.ended for state in states.that("waiting")):
        return None
    stacks = list({stack.pid or stack.line: stack for stack in run.facts(Stack)}.values())
    said = [line for line in run.lines if line.template and not states.teardown.follows_the_stop(line)]
    return _at_a_build_lock(run, stacks, said) or _in_the_first_collective(run, states, stacks, said)


def _node(run: Run, tag: str, facts: Sequence[Fact], is_seen: bool) -> Node:
    """Without a stack or a long silence, the log may merely be cut short."""
    proof = Proof.INFERRED if is_seen or run.ending.quiet else Proof.LEAD
    return Node("operation", tag, facts, list(dict.fromkeys(map(run.process_of, facts))), proof)


def _at_a_build_lock(run: Run, stacks: Sequence[Stack], said: Sequence[Line]) -> Node | None:
    """While one rank builds, the others rightly wait there."""
    builds, locks = run.facts.tagged("build", "built"), run.facts.tagged("build-lock")
    if (builds and builds[-1].tag == "build") or any(has_role(stack.frames, "build") for stack in stacks):
        return None
    waiting = [stack for stack in stacks if waits_for_a_build(stack.frames)]
    if waiting and all(stack in waiting or blocking_call(stack.frames) for stack in stacks):
        return _node(run, "build-lock-stale", waiting, len(stacks) >= (run.world.size or 1))
    lasts = set({line.file: line for line in said}.values())
    last = [lock for lock in locks if lock.line in lasts and not any(before(lock.line, line) for line in lasts)]
    return _node(run, "build-lock-stale", last, is_seen=False) if last and not stacks else None


def _in_the_first_collective(run: Run, states: States, stacks: Sequence[Stack], said: Sequence[Line]) -> Node | None:
    """NCCL connects its ranks only once each of them has made its first call."""
    completed = any(position.completed or position.queued > 1 for position in run.facts(Position))
    if completed or run.has_connected or any(wait.tag == "init" for wait in run.facts(Wait)):
        return None
    # Across hosts a barrier's guess can be wrong, which explains the same hang.
    if len(run.hosts) != 1 and any(trouble.threatens == "connecting" for trouble in states.troubles):
        return None
    connected = [mark for mark in run.facts.tagged("connected") if mark.line.speaker.pid]
    size = run.world.size or 2
    are_all_connected = size > 1 and len({(m.line.speaker.host, m.line.speaker.pid) for m in connected}) >= size
    if not connected:
        connected = run.facts.tagged("warm-up")
        are_all_connected = size > 1 and sum(mark.line.weight for mark in connected) >= size
    if stacks:
        in_a_constructor = all(has_role(stack.frames, "first-call") for stack in stacks)
        in_a_call = in_a_constructor or all(blocking_call(stack.frames) not in ("", BACKWARD) for stack in stacks)
        is_stuck = (in_a_constructor and (are_all_connected or len(stacks) >= size)) or (
            in_a_call and are_all_connected and _says_no_more(connected, said, size)
        )
        return _node(run, "first-collective-stall", stacks, is_seen=True) if is_stuck else None
    is_stuck = are_all_connected and _says_no_more(connected, said, 0)
    return _node(run, "first-collective-stall", connected, is_seen=False) if is_stuck else None


def _says_no_more(connected: Sequence[Fact], said: Sequence[Line], leeway: int) -> bool:
    """A call returns before its GPU has run it, so a rank may print a little more before it blocks."""
    firsts = {mark.line.file: mark.line for mark in reversed(connected)}
    later = (
        line
        for line in said
        if (line.position > firsts[line.file].position if line.file in firsts else not before(line, connected[0].line))
    )
    return sum(line.weight for line in later) <= leeway


def _all_lost_their_device(run: Run, failures: Sequence[Node]) -> Node | None:
    """Intel's driver ends a kernel that does not return, and its rank learns of that where it waited."""
    errors = [fact for node in failures for fact in node.facts]
    are_lost = all(isinstance(e, Error) and e.tag == "device-lost" and blocking_call(e.frames) for e in errors)
    is_everyone = len(errors) >= (run.world.size or 2) > 1
    return _node(run, "first-collective-stall", errors, is_seen=True) if are_lost and is_everyone else None
