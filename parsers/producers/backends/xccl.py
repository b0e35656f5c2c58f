"""XCCL, on Intel GPUs. It times out only with `TORCH_XCCL_BLOCKING_WAIT`."""

from functools import partial

from parsers.facts import Wait
from parsers.pattern import Pattern

PATTERNS = [
    Pattern(
        partial(Wait, tag="xccl", ended="timeout"),
        ["Work ran time out after"],
        r"Work ran time out after (?P<waited>\d+) milliseconds",
        {"RuntimeError: Work ran time out after 600012 milliseconds.": {"waited": 600.012}},
    ),
]
