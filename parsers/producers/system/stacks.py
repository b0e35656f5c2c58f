"""Where a live process stands: dumps by py-spy and faulthandler, and the stack that PyTorch prints for a collective."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from parsers.facts import Fact, Stack, Wait
from parsers.frames import Frame, Thread, frame
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor

_ENTRY_POINTS = {"<module>", "_run_module_as_main", "spawn_main", "_run_code"}


@dataclass(kw_only=True, slots=True, eq=False)
class StackPart(Fact):
    """A process's header has a `pid`, a frame has a `function`, and a thread's header has neither."""

    thread: str = ""
    of_collective: bool = False
    file: str = ""
    number: int = 0
    function: str = ""


class _Dumped(NamedTuple):
    header: Line
    stream: object
    pid: int | None
    thread: Thread


def assemble(parts: Sequence[StackPart], *_: object) -> Iterator[Fact]:
    pids: dict[object, int] = {}
    current: dict[object, list[StackPart]] = {}
    threads: list[tuple[StackPart, object, int | None, list[StackPart]]] = []
    for part in parts:
        speaker = part.line.speaker
        # Only a collective's header line has a rank prefix.
        stream = speaker.file, speaker.node, speaker.task, speaker.local_rank, speaker.mpi_rank, speaker.worker_pid
        if part.function:
            current.setdefault(stream, []).append(part)
            continue
        current[stream] = []
        if part.pid:
            pids[stream] = part.pid
        else:
            threads.append((part, stream, pids.get(stream), current[stream]))
    dumped = []
    for header, source, pid, rows in threads:
        frames, lines = [frame(row.file, row.number, row.function) for row in rows], [row.line for row in rows]
        if header.of_collective:  # Where a collective that later failed was called, not where the process is now.
            yield Wait(line=header.line, handling="mentioned", frames=frames, frame_lines=lines)
        elif frames:
            dumped.append(_Dumped(header.line, source, pid, _thread(frames, lines, header.thread)))
    yield from _stacks(dumped)


def read_json(threads: Any, line: Line) -> Iterator[Stack]:
    """`py-spy dump --json`."""
    dumped = []
    for thread in threads:
        if frames := [frame(str(raw["filename"]), int(raw["line"]), str(raw["name"])) for raw in thread["frames"]]:
            lines = [line.saying(f"{each.function} ({each.file}:{each.line})") for each in frames]
            name = str(thread.get("thread_name") or "")
            dumped.append(_Dumped(lines[0], None, int(thread["pid"]), _thread(frames, lines, name)))
    return _stacks(dumped)


def _thread(frames: Sequence[Frame], lines: Sequence[Line], name: str) -> Thread:
    return Thread(frames, lines, name, is_loader=any(each.function == "_worker_loop" for each in frames))


def _stacks(dumped: Sequence[_Dumped]) -> Iterator[Stack]:
    """py-spy prints a process's main thread first and its children after it. faulthandler prints the main one last."""
    latest: dict[object, Stack] = {}
    pending: dict[object, list[Thread]] = defaultdict(list)
    stacks, orphans = [], []
    for header, stream, pid, thread in dumped:
        if is_a_ranks(thread.frames, thread.name == "MainThread"):
            others = pending.pop((stream, pid), [])
            latest[stream] = Stack(line=header, pid=pid, frames=thread.frames, lines=thread.lines, others=others)
            stacks.append(latest[stream])
        elif stream in latest and pid is not None and (thread.is_loader or pid == latest[stream].pid):
            latest[stream].others.append(thread)
        elif thread.is_loader:
            orphans.append(thread)
        else:
            pending[stream, pid].append(thread)
    loading = [stack for stack in stacks if any(each.owner == "loader" for each in stack.frames)]
    if len(loading) == 1:  # A worker that was dumped by itself matters only to the rank that waits for one.
        loading[0].others += orphans
    return iter(stacks)


def is_a_ranks(frames: Sequence[Frame], is_main: bool) -> bool:
    """The main thread, and not of a loader's worker or of a launcher."""
    is_helper = any(each.function == "_worker_loop" or "elastic/agent" in each.file for each in frames)
    return (is_main or frames[-1].function in _ENTRY_POINTS) and not is_helper


PATTERNS = [
    Pattern(
        StackPart,
        [RegexAnchor(r"Process \d+: ")],
        r"^Process (?P<pid>\d+): \S",
        {"Process 15511: /opt/bin/python3 -u train.py": {"pid": 15511}},
        near_misses=["Parent Process 15500: torchrun train.py"],
        numbered=True,
    ),
    Pattern(
        StackPart,
        ["(idle)", "(active", "(most recent call first):", "Stack trace of the failed collective:"],
        r"^Thread \w+ \((?:idle|active|active\+gil)\)(?:: \"(?P<thread>[^\"]{1,80})\")?|(?:Current t|T)hread 0x\w+ (?:\[.{0,40}\] )?\(most recent call first\):|^Stack \(most recent call first\):|(?P<of_collective>Stack trace of the failed collective:)",
        {'Thread 15511 (idle): "MainThread"': {"thread": "MainThread"}, "Current thread 0x00007f13 (most recent call first):": {"thread": ""}},
        near_misses=["Exception raised from checkTimeout at ProcessGroupNCCL.cpp:632 (most recent call first):"],
        numbered=True,
    ),
    Pattern(
        StackPart,
        [RegexAnchor(r"\.py:\d+\) *\n"), RegexAnchor(r'", line \d+ in '), RegexAnchor(r"#\d+ [^ \n]+ from ")],
        r"^ *(?P<function>[\w<>.]+) \((?P<file>[^():]+\.py):(?P<number>\d+)\)$|^ *File \"(?P<file__2>[^\"]+)\", line (?P<number__2>\d+) in (?P<function__2>\S+)|^#\d+ (?P<function__3>\S+) from (?P<file__3>.{1,400}):(?P<number__3>\d+)$",
        {
            "    load_batch (train.py:113)": {"function": "load_batch", "number": 113},
            '  File "/w/train.py", line 192 in upload': {"file": "/w/train.py", "function": "upload"},
            "#2 sync_grads from /w/train.py:150": {"function": "sync_grads"},
        },
        numbered=True,
    ),
]  # fmt: skip
