"""SGLang, where each scheduler has a watchdog that dumps its stack and then has the server kill them all."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Exit, Fact, Identity, Stop
from parsers.pattern import Pattern
from parsers.producers.detectors import ENGINE, all_clear, killing, warning


def _watchdog(seconds: float, is_soft: bool = False, **fields: Any) -> Iterator[Fact]:
    yield from [warning(ENGINE, "SGLang", seconds, **fields)] if is_soft else killing(ENGINE, seconds, **fields)


def _shutting_down(**fields: Any) -> Iterator[Fact]:
    """Any child's failure brings it on."""
    yield Exit(by="launcher", is_inferred=True, **fields)
    yield Stop(by="launcher", tag="job-cancelled", **fields)


PATTERNS = [
    Pattern(
        _watchdog,
        ["atchdog timeout (self."],
        r"[Ww]atchdog timeout \(self\.watchdog_timeout=(?P<seconds>\d{1,9}(?:\.\d+)?)(?:, self\.soft=(?:False|(?P<is_soft>True)))?\)",
        {"Watchdog timeout (self.watchdog_timeout=300)": {"seconds": 300}, "Scheduler watchdog timeout (self.watchdog_timeout=60.0, self.soft=True)": {"source": "SGLang"}},
        numbered=True,
    ),
    Pattern(
        partial(all_clear, "SGLang"),
        ["Decode batch", "Prefill batch", "fired up and ready"],
        r"^(?:Decode|Prefill) batch\b|The server is fired up and ready",
        {"Decode batch. #running-req: 37": {}, "Prefill batch, #new-seq: 3": {}, "The server is fired up and ready to roll!": {}},
        is_hint=True,
    ),
    Pattern(
        partial(Identity, tag="own-pid"),
        ["Pyspy dump for PID"],
        r"Pyspy dump for PID (?P<pid>\d+)",
        {"Pyspy dump for PID 333:": {"pid": 333}, "Pyspy dump for PID 333 (py-spy dump --native --pid 333):": {}},
        numbered=True,
    ),
    Pattern(
        _shutting_down,
        ["Received sigquit from a child", "SIGQUIT received."],
        r"Received sigquit from a child proces+|SIGQUIT received\. signum=",
        {"Received sigquit from a child process. It usually means the child failed.": {}, "SIGQUIT received. signum=None, frame=None. It usually means one child failed.": {}},
    ),
]  # fmt: skip
