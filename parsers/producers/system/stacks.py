"""Where a live process stands: dumps by py-spy and faulthandler, and the stack that PyTorch prints for a collective."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from parsers.facts import Fact, Stack, Wait
from parsers.frames import Frame, frame
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor

_ENTRY_POINTS = {"<module>", "_run_module_as_main", "spawn_main", "_run_code"}


@dataclass(kw_only=True, slots=True, eq=False)
class StackPart(Fact):
    """A process's header has a `pid`, a frame has a `function`, and a thread's header has neither."""

    main: bool = False
    of_collective: bool = False
    file: str = ""
    number: int = 0
    function: str = ""


def assemble(parts: Sequence[StackPart], *_: object) -> Iterator[Fact]:
    pids: dict[object, int] = {}
    current: dict[object, list[StackPart]] = {}
    threads: list[tuple[StackPart, int | None, list[StackPart]]] = []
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
            threads.append((part, pids.get(stream), current[stream]))
    for header, pid, rows in threads:
        frames = [frame(row.file, row.number, row.function) for row in rows]
        if header.of_collective:  # Where a collective that later failed was called, not where the process is now.
            yield Wait(line=header.line, handling="mentioned", frames=frames)
        elif _is_a_ranks(frames, header.main):
            yield Stack(line=header.line, pid=pid, frames=frames, lines=[row.line for row in rows])


def read_json(threads: Any, line: Line) -> Iterator[Stack]:
    """`py-spy dump --json`."""
    for thread in threads:
        frames = [frame(str(raw["filename"]), int(raw["line"]), str(raw["name"])) for raw in thread["frames"]]
        if _is_a_ranks(frames, thread.get("thread_name") == "MainThread"):
            lines = [line.saying(f"{each.function} ({each.file}:{each.line})") for each in frames]
            yield Stack(line=lines[0], pid=int(thread["pid"]), frames=frames, lines=lines)


def _is_a_ranks(frames: Sequence[Frame], is_main: bool) -> bool:
    """The main thread, and not of a loader's worker or of a launcher."""
    is_helper = any(each.function == "_worker_loop" or "elastic/agent" in each.file for each in frames)
    return bool(frames) and (is_main or frames[-1].function in _ENTRY_POINTS) and not is_helper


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
        r"^Thread \w+ \((?:idle|active|active\+gil)\)(?:: \"(?P<main>MainThread)\")?|(?:Current t|T)hread 0x\w+ (?:\[.{0,40}\] )?\(most recent call first\):|^Stack \(most recent call first\):|(?P<of_collective>Stack trace of the failed collective:)",
        {'Thread 15511 (idle): "MainThread"': {"main": True}, "Current thread 0x00007f13 (most recent call first):": {"main": False}},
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
