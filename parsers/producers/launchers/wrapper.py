"""The lines that `ranklane run` and `ranklane collect` add to a job's log."""

from functools import partial

from parsers.facts import Exit, Mark, Stop
from parsers.pattern import Pattern

PATTERNS = [
    Pattern(partial(Mark, by="scheduler", kind="remark", tag="evidence-kept"), ["ranklane: the evidence is in"], r"ranklane: the evidence is in (?P<folder>.{1,400})", {"ranklane: the evidence is in /shared/job-7": {"folder": "/shared/job-7"}}),
    Pattern(partial(Mark, by="scheduler", kind="stall"), ["ranklane: the job has printed", "ranklane: the job has made no"], r"the job has (?:printed nothing|made no progress) for (?P<seconds>\d+(?:\.\d+)?) s", {"ranklane: the job has printed nothing for 300 s": {"seconds": 300}}),
    Pattern(partial(Mark, by="scheduler", kind="remark", tag="went-on"), ["ranklane: the job went on"], r"the job went on after standing still for (?P<seconds>\d+) s", {"ranklane: the job went on after standing still for 40 s": {"seconds": 40}}),
    Pattern(
        partial(Mark, by="scheduler", kind="remark", tag="moving"),
        [" is moving"],
        r"ranklane: (?:the job is moving$|rank (?P<who>\d{1,6}) is moving, and waited in (?P<waits>\d\d?) of (?P<looks>[1-9]\d?) looks; mostly in (?P<place>.{1,300}))",
        {"ranklane: the job is moving": {}, "ranklane: rank 1 is moving, and waited in 0 of 8 looks; mostly in load (job.py:9)": {"who": "1", "place": "load (job.py:9)"}},
        numbered=True,
    ),
    Pattern(partial(Mark, by="scheduler", kind="remark", tag="gpu-load"), ["ranklane: GPU "], r"ranklane: GPU \d+(?:, of rank (?P<who>\d{1,6}),)? is (?P<load>\d{1,3})% busy", {"ranklane: GPU 3, of rank 11, is 0% busy": {"who": "11", "load": "0"}}, numbered=True),
    Pattern(partial(Mark, by="scheduler", kind="remark", tag="stood-still"), ["ranklane: no stack moved"], r"no stack moved in (?P<seconds>\d+) s", {"ranklane: no stack moved in 20 s of looking": {"seconds": 20}}),
    Pattern(partial(Stop, by="scheduler", tag="ranklane", has_reason=True), ["ranklane: ending the stalled job"], r"ending the stalled job", {"ranklane: ending the stalled job": {}}),
    Pattern(partial(Exit, by="scheduler"), ["ranklane: the job exited"], r"the job exited with code (?P<code>-?\d+)", {"ranklane: the job exited with code 0": {"code": 0}}),
]  # fmt: skip
