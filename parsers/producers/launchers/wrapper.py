"""The lines that `ranklane run` adds to a job's log."""

from functools import partial

from parsers.facts import Exit, Mark, Stop
from parsers.pattern import Pattern

PATTERNS = [
    Pattern(partial(Mark, by="scheduler", kind="remark", tag="evidence-kept"), ["ranklane: the evidence is in"], r"ranklane: the evidence is in (?P<folder>.{1,400})", {"ranklane: the evidence is in /shared/job-7": {"folder": "/shared/job-7"}}),
    Pattern(partial(Mark, by="scheduler", kind="stall"), ["ranklane: the job has printed"], r"the job has printed nothing for (?P<seconds>\d+(?:\.\d+)?) s", {"ranklane: the job has printed nothing for 300 s": {"seconds": 300}}),
    Pattern(partial(Stop, by="scheduler", tag="ranklane", has_reason=True), ["ranklane: ending the stalled job"], r"ending the stalled job", {"ranklane: ending the stalled job": {}}),
    Pattern(partial(Exit, by="scheduler"), ["ranklane: the job exited"], r"the job exited with code (?P<code>-?\d+)", {"ranklane: the job exited with code 0": {"code": 0}}),
]  # fmt: skip
