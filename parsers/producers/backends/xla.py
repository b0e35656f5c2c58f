"""XLA's rendezvous, among the threads of one process, and the barriers of JAX's coordination service."""

from functools import partial

from parsers.facts import Wait
from parsers.pattern import Pattern
from parsers.producers.detectors import JOB, all_clear, killing, warning

PATTERNS = [
    Pattern(
        partial(warning, JOB, "XLA"),
        ["This thread has been waiting for"],
        r"This thread has been waiting for (?:`.{0,300}` for )?(?P<seconds>\d{1,9}) ?s(?:econds)? and may be stuck",
        {"[id=3] This thread has been waiting for `initialize clique for rank 0` for 10 seconds and may be stuck.": {"seconds": 10}, "This thread has been waiting for 10 seconds and may be stuck:": {}},
    ),
    Pattern(
        partial(all_clear, "XLA"),
        ["Warning above was a false-positive"],
        r"Warning above was a false-positive",
        {"Thread is unstuck! Warning above was a false-positive. Perhaps the timeout is too short.": {}},
    ),
    Pattern(
        partial(killing, JOB),
        ["Termination timeout"],
        r"Termination timeout (?:for `.{0,300}` )?of (?P<seconds>\d{1,9}) seconds exceeded",
        {"[id=3] Termination timeout for `all reduce` of 40 seconds exceeded. Exiting to ensure a consistent program state.": {"seconds": 40}},
    ),
    Pattern(
        partial(Wait, tag="jax", ended="timeout", operation="a barrier"),
        ["Barrier timed out. "],
        r"Barrier timed out\. (?:Id|Barrier_id): ",
        {"DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::0. This usually happens because": {}},
    ),
    Pattern(
        partial(Wait, tag="jax", handling="mentioned", operation="a barrier", names_all=False),  # It lists two at most.
        ["/job:jax_worker/replica:0/task:"],
        r"^/job:jax_worker/replica:0/task:(?P<missing>\d{1,6})$",
        {"/job:jax_worker/replica:0/task:3": {"missing": (3,)}},
        near_misses=["The first task at the barrier: /job:jax_worker/replica:0/task:0. Some timed out task names:"],
        numbered=True,
    ),
]  # fmt: skip
