"""Python's tracebacks, put back together per process although the ranks' lines interleave.

Each gives one fact: what other patterns found in its message, or else an `Error` with no tag.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from parsers.facts import MESSAGE_LINES, Error, Exit, Fact, Handling, Mark, Stack, Trouble, Wait, as_wait
from parsers.frames import Frame, blocking_call, call_site, collective_in, frame
from parsers.lines import Line
from parsers.producers.system.python import TracebackPart
from parsers.producers.system.stacks import is_a_ranks

_MOST_FRAMES = 400
# An engine logs what gets as far as its worker's main function, and the step is then lost.
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "run_scheduler_process", "worker_busy_loop", "run_engine_core")
_JOINING_CALLS = ("init_process_group", "new_group")
# PyTorch puts this prefix on a traceback only on the way out of the interpreter. Its loggers, and torchrun's --tee,
# put no space after theirs.
_EXIT_PREFIX = re.compile(r"\[rank\d+\]: (?!\[?(?:[VIWEC]\d{3,4} \d\d:|\d{4}-\d\d-\d\d))")
_LAUNCHER_FILES = re.compile(
    r"distributed/(?:run|launch|launcher/api)\.py|elastic/agent/|bin/(?:torchrun|accelerate|deepspeed)$|launcher/runner\.py"
)
# Exceptions that only carry the news of another process's failure, or of a signal.
_MESSENGERS = re.compile(
    r"(?:ChildFailedError|Process(?:Raised|Exited)Exception|SignalException|CalledProcessError|KeyboardInterrupt|SystemExit"
    r"|RayTaskError\S*|(?:Ray)?Actor(?:Died|Unavailable)?Error|WorkerCrashedError|TrainingFailedError|WorkerGroupError|EngineDeadError)$"
)
_DISTRIBUTED = re.compile(r"\.Dist\w*Error$|^torch\.distributed\.elastic")
# Gloo's messages begin with their place in its source, and most are a victim's.
_CUT_SHORT = re.compile(r"\[[./]\S*/(?:pytorch|third_party|gloo)\S*(?<!\])|\[\S*gloo/transport/\S*\](?: \w+){0,3}")
_BROKEN_PIPES = ("BrokenPipeError", "ConnectionResetError", "EOFError")
_BAD_ARGUMENTS = ("ValueError", "TypeError", "AssertionError", "AttributeError", "KeyError", "IndexError")
_OF_THE_GPU = re.compile(r"(?i)cuda|cublas|cudnn|nccl|nvml|\bhip|gpu|signal")
_TIMED_OUT = re.compile(r"(?i)time[ds]?[ _-]?out|deadline")
_OF_PEERS = re.compile(
    r"(?i)wait|peer|participant|\branks?\b|barrier|collective|reduce|gather|scatter|broadcast|all.?to.?all|exchange"
    r"|recv|dispatch|synchroni[sz]e|rendezvous"
)
_OUTSIDE = re.compile(
    r"\b(?:requests|urllib3?|http[cx]?\w*|aiohttp|botocore|wandb|filelock|fsspec)/|\b(?:socket|ssl|subprocess)\.py"
)
_LOUD = re.compile(r"NCCL WARN|what\(\)|\.cc:\d|\.[ch]pp:\d|\.cu:\d|Error|ERROR|error:|[Ee]xception|Fatal")
_OWN_MESSAGE = re.compile(r"^\[[EWF][\d ]|^\[?\d{4}-\d\d-\d\d| NCCL WARN |what\(\)")
_HANDLED = re.compile(r"(?i)\b(?:\w*warning|skipp?(?:ed|ing)|ignor(?:ed?|ing)|falling back|continuing|retry(?:ing)?)\b")


class _Raised(NamedTuple):
    part: TracebackPart
    frames: list[Frame]  # Innermost first.
    lines: list[Line]


@dataclass
class _Traceback:
    start: Line
    local_rank: int | None = None
    is_ignored: bool = False
    frames: list[TracebackPart] = field(default_factory=list)
    raised: list[_Raised] = field(default_factory=list)
    is_open: bool = True


def assemble(parts: Sequence[TracebackPart], facts: Sequence[Fact]) -> list[Fact]:
    """All the facts, with each traceback's in place of those that stand in its message."""
    troubles: dict[tuple[object, int], list[Trouble]] = defaultdict(list)
    for fact in facts:
        if isinstance(fact, Trouble):
            troubles[fact.line.speaker.stream, fact.line.number or fact.line.position].append(fact)
    absorbed: set[Fact] = set()
    made: list[Fact] = []
    for traceback in _tracebacks(parts)[::-1]:  # A line goes to the nearest exception above it.
        found = [list(_in_message(raised.part.line, troubles)) for raised in traceback.raised]
        absorbed.update(
            trouble for troubles_of_one in found for trouble in troubles_of_one if trouble.threatens != "results"
        )
        made += _facts_of(traceback, found)
    rest = [fact for fact in facts if fact not in absorbed]
    for fact in rest:
        if isinstance(fact, Error) and fact.by == "worker" and fact.handling == "logged" and not _is_loud(fact):
            fact.handling = "mentioned"
    return rest + _with_shared_timeouts(made[::-1])


def _with_shared_timeouts(facts: list[Fact]) -> list[Fact]:
    """Ranks that say at one place that they timed out on their peers were waiting, whatever library they use."""
    places: dict[object, list[Error]] = defaultdict(list)
    for error in facts:
        if isinstance(error, Error) and not error.tag and error.by == "worker" and _speaks_of_a_wait(error):
            places[error.type, call_site(error.frames)].append(error)
    waits: dict[Fact, Fact] = {e: as_wait(e, "timeout") for alike in places.values() if len(alike) > 1 for e in alike}
    return [waits.get(fact, fact) for fact in facts]


def _speaks_of_a_wait(error: Error) -> bool:
    """A request, a child process and a loader time out too, and that is a rank's own trouble."""
    is_elsewhere = any(each.owner == "loader" or _OUTSIDE.search(each.file) for each in error.frames)
    said = " ".join([error.message, *(each.function for each in error.frames[:2])])
    return bool(_TIMED_OUT.search(f"{error.type} {error.message}") and _OF_PEERS.search(said)) and not is_elsewhere


def _in_message(line: Line, troubles: dict[tuple[object, int], list[Trouble]]) -> Iterator[Trouble]:
    first, stream = line.number or line.position, line.speaker.stream
    for number in range(first, first + (MESSAGE_LINES + 1 if line.number else 1)):
        found = troubles.get((stream, number), [])
        if found and (number == first or (found[0].by == "worker" and not _OWN_MESSAGE.search(found[0].line.body))):
            yield from troubles.pop((stream, number))


def _is_loud(error: Error) -> bool:
    """It is logged as an error, and not just mentioned by a script that may have dealt with it."""
    line, (start, end) = error.line, error.highlight
    if error.is_external or "NCCL WARN" in line.text:
        return True
    return (
        start <= line.body_start or error.scope != "process" or bool(_LOUD.search(line.text, 0, end))
    ) and not _HANDLED.search(line.text, 0, start)


def _headings(parts: Sequence[TracebackPart]) -> dict[TracebackPart, TracebackPart]:
    """A logger may put its worker's name on a message's first line alone. These are by the frame below each."""
    return {
        below: part
        for part, below in pairwise(parts)
        if part.kind == "start"
        and part.line.speaker.name
        and below.kind == "frame"
        and below.line.body_start == 0
        and (below.line.file, below.line.number) == (part.line.file, (part.line.number or 0) + 1)
    }


def _tracebacks(parts: Sequence[TracebackPart]) -> list[_Traceback]:
    streams: dict[tuple[str, str], _Traceback] = {}
    tracebacks = []
    headings = _headings(parts)
    for part in parts:
        if heading := headings.get(part):
            streams[part.line.speaker.stream] = streams.pop(heading.line.speaker.stream)
        current = streams.get(part.line.speaker.stream)
        if part.kind == "link":
            if current:
                current.is_open = True
            continue
        if part.kind == "exception" and _is_prose(part) and not (current and current.frames):
            continue
        if current is None or not (current.is_open or part.continues):
            current = streams[part.line.speaker.stream] = _Traceback(part.line)
            tracebacks.append(current)
        if part.kind == "frame":
            current.frames = [part, *current.frames[:_MOST_FRAMES]]
        elif part.kind == "exception":
            frames = [frame(row.file, row.number, row.function) for row in current.frames]
            current.raised.append(_Raised(part, frames, [row.line for row in current.frames]))
            current.frames, current.is_open = [], False
        else:
            current.is_open = True
            current.is_ignored |= part.kind == "ignored"
            current.local_rank = current.local_rank if part.local_rank is None else part.local_rank
    return [traceback for traceback in tracebacks if traceback.raised]


def _is_prose(exception: TracebackPart) -> bool:
    """Without frames above it, a name in mid-line or without the usual ending is no exception."""
    if exception.lead and not _EXIT_PREFIX.search(exception.line.text):
        return True
    return not exception.type.endswith(("Error", "Exception", "Interrupt"))


def _facts_of(traceback: _Traceback, found: list[list[Trouble]]) -> Iterator[Fact]:
    raised = traceback.raised
    # multiprocessing prints what its clean-up raises, and goes on.
    if traceback.is_ignored or any(outermost.function == "_run_finalizers" for outermost in raised[0].frames[-1:]):
        return
    own = [index for index in _unhidden(raised, found) if not _MESSENGERS.search(raised[index].part.type)]
    index = ([index for index in own if not re.match(r"Caught \w+ in ", raised[index].part.message)] or own or [-1])[-1]
    part, frames, lines = raised[index]
    in_launcher = any(_LAUNCHER_FILES.search(each.file) for each in frames)
    if in_launcher:
        yield Mark(line=traceback.start, by="launcher", kind="winding-up", tag="last-words")
    if traceback.local_rank is not None:  # torch.multiprocessing quotes its failed child's traceback.
        yield Exit(line=traceback.start, by="launcher", local_rank=traceback.local_rank, code=1)
    if frames and part.type == "KeyboardInterrupt" and is_a_ranks(frames, is_main=False) and not in_launcher:
        yield Stack(line=part.line, tag="interrupt", frames=frames, lines=lines)
    known = [
        trouble for troubles in found[: index + 1 or None] for trouble in troubles if trouble.threatens != "results"
    ]
    if (not own and not known) or raised[-1].part.type.endswith(("SignalException", "KeyboardInterrupt")):
        return
    fact = max(known, key=_clarity) if known else _unknown(part, frames, in_launcher)
    fact.handling, fact.frames, fact.local_rank = _handling(traceback, part), frames, traceback.local_rank
    fact.chain, fact.frame_lines = [traceback.start, *(each.part.line for each in raised)], lines
    fact.by = "launcher" if in_launcher else fact.by
    if isinstance(fact, Error):
        fact.type, fact.message = part.type.rpartition(".")[2], fact.message or part.message
    elif isinstance(fact, Wait):
        call = blocking_call(frames)
        fact.operation = (
            fact.operation
            if fact.sequence is not None or (fact.ended == "mismatch" and fact.operation)
            else call or fact.operation
        )
        if fact.ended == "timeout" and (in_launcher or call in _JOINING_CALLS) and fact.tag != "exit-hang":
            fact.threatens = "joining"
    yield fact


def _unhidden(raised: Sequence[_Raised], found: Sequence[Sequence[Trouble]]) -> range:
    """The chain, less what hides the exception that matters.

    A victim's handler may fail too, and a barrier in a `finally` block fails after the exception that led there.
    """
    for index, troubles in enumerate(found):
        if any(isinstance(trouble, Wait) for trouble in troubles) and (
            index == 0 or raised[0].part.type == "StopIteration"
        ):
            return range(index + 1)
    count = len(raised)
    while count > 1 and raised[count - 2].part.type != "StopIteration" and collective_in(raised[count - 1].frames):
        count -= 1
    return range(count)


def _clarity(trouble: Trouble) -> tuple[object, ...]:
    if isinstance(trouble, Error):
        return 2 * trouble.precision, trouble.line.position * -1
    assert isinstance(trouble, Wait)
    exactness = bool(trouble.missing), trouble.sequence is not None, trouble.group_rank is not None
    return 1 if trouble.ended == "abort" else 3, *exactness, trouble.ended == "timeout"


def _unknown(part: TracebackPart, frames: Sequence[Frame], in_launcher: bool) -> Trouble:
    where: dict[str, Any] = {"line": part.line, "highlight": part.highlight}
    in_collective = bool(collective_in(frames)) and not part.type.endswith(_BAD_ARGUMENTS)
    if in_collective and _TIMED_OUT.search(f"{part.type} {part.message}"):
        return Wait(ended="timeout", **where)
    if _DISTRIBUTED.search(part.type) or _CUT_SHORT.fullmatch(part.message):
        return Error(tag="distributed", precision=0, is_echo=True, **where)
    if in_launcher:
        return Error(tag="launch-failed", scope="set-up", threatens="joining", is_echo=True, **where)
    may_have_waited = in_collective or (bool(blocking_call(frames)) and part.type == "RuntimeError")
    # An aborted collective leaves garbage behind, which the calls that send objects then try to unpickle.
    unpickles = any(each.function.endswith(("_object", "_object_list")) for each in frames)
    is_echo = may_have_waited or unpickles or part.type in _BROKEN_PIPES
    return Error(precision=1 if in_collective or _OF_THE_GPU.search(part.message) else 2, is_echo=is_echo, **where)


def _handling(traceback: _Traceback, part: TracebackPart) -> Handling:
    if traceback.local_rank is not None or _EXIT_PREFIX.search(part.line.text, 0, part.highlight[0] + 20):
        return "uncaught"
    outermost = (raised.frames[-1].function for raised in traceback.raised if raised.frames)
    return "top-level" if any(function in _ENTRY_POINTS for function in outermost) else "caught"
