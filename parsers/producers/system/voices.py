"""Tells the lines that gave no fact, and yet are not the script's own: a launcher's, the kernel's, a library's."""

import re
from collections import Counter
from collections.abc import Sequence

from parsers.facts import Fact, Mark, Membership
from parsers.lines import Line, Speaker

_KERNEL = re.compile(
    r"\[ *\d+\.\d{6}\] |\[[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:]{8} \d{4}\] |[\d-]{10}T[\d:]{8},\d{6}|.{0,80} kernel: "
)
# What only a system prints, since a script may well stamp its lines as dmesg does.
_SYSTEM_WORDS = re.compile(
    r" kernel: |NVRM|nvidia|mlx5|systemd|audit|Linux version|oom|[Oo]ut of memory|\b(?:pci|usb|nfs|eth\d|ib\d)\b"
)
_SYSLOG = re.compile(r"(?:^|/)[^/]*(?:dmesg|syslog|journal|kern(?:el)?\.)[^/]*$")
_DECIMAL = re.compile(r"\d\.\d")  # As in a buffered round of training.
_LAUNCHER = re.compile(
    r"torch[./]distributed[./](?:run|elastic|launch)\S*\]|torch\.distributed\.(?:run|elastic)\S*:|^\*{41}$"
    r"|^(?:srun|slurmstepd|pdsh@|ranklane: |\[[\d-]{10}T[\d:.]{12}\] error: )|\[(?:launch|runner)\.py:\d+:"
)
_LIBRARY = re.compile(
    r"Python v\d|frame #| *[~^]{3}|Exception raised|terminate called|Extension mod|<omit|wandb: |\[[EWI]\d{0,4} [\d:. ]*\w+\.[ch]pp:\d+\]"
)


def sort_lines(lines: Sequence[Line], facts: Sequence[Fact]) -> None:
    system = _system_files(lines, facts)
    quoting: set[Speaker] = set()  # Their last line was a frame, whose source comes next.
    for line in lines:
        if line.file in system:
            line.kind = "system"
        elif line.kind == "script" and _LAUNCHER.search(line.body, 0, 200):
            line.kind = "launcher"
        elif line.kind == "script" and (
            _LIBRARY.match(line.body) or (line.speaker in quoting and line.body.startswith("  "))
        ):
            line.kind = "library"
        (quoting.add if line.kind == "library" and '", line ' in line.text else quoting.discard)(line.speaker)
    for fact in facts:
        if fact.by != "worker":
            fact.line.kind = "system" if fact.by == "system" or fact.line.file in system else "launcher"
    _take_last_words(lines, facts)


def _take_last_words(lines: Sequence[Line], facts: Sequence[Fact]) -> None:
    """A launcher's traceback and summary, up to the next start, or the next thing that a script says with a time."""
    marks = {fact.line for fact in facts if isinstance(fact, Mark) and fact.tag == "last-words"}
    starts = {fact.line for fact in facts if isinstance(fact, Mark) and fact.kind == "start"}
    told = {fact.line for fact in facts} if marks else set()
    winding_up: set[object] = set()
    for line in lines if marks else ():
        if line in marks:
            winding_up.add(line.speaker.stream)
        elif not winding_up or line.speaker.stream not in winding_up:
            continue
        elif line in starts or (line.kind == "script" and line.stamp and not line.is_indented and line not in told):
            winding_up.remove(line.speaker.stream)
        elif line not in told and (
            line.kind == "library" or (line.kind == "script" and not _DECIMAL.search(line.body))
        ):
            line.kind = "launcher"


def _system_files(lines: Sequence[Line], facts: Sequence[Fact]) -> set[str]:
    """Kernel logs, which go back to long before the job, and RAS reports. A name only backs up what the lines show."""
    jobs_own = {
        fact.line.file
        for fact in facts
        if fact.by in ("launcher", "scheduler") or (isinstance(fact, Membership) and fact.by == "worker")
    }
    jobs_own |= {
        speaker.file for speaker in {line.speaker for line in lines} if speaker.rank is not None or speaker.pid
    }
    others = [line for line in lines if line.file not in jobs_own]
    stamped = [line for line in others if _KERNEL.match(line.text)]
    total, counts = Counter(line.file for line in others), Counter(line.file for line in stamped)
    worded = {line.file for line in stamped if _SYSTEM_WORDS.search(line.text)}
    kernel = {
        file for file in counts if (file in worded) + (2 * counts[file] > total[file]) + bool(_SYSLOG.search(file)) > 1
    }
    return kernel | ({fact.line.file for fact in facts if fact.tag == "ras"} - jobs_own)
