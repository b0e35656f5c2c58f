"""DeepEP's dispatch and combine, which give up after about 100 seconds. Its ranks count within the experts' group."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Fact, Stop, Wait
from parsers.pattern import Pattern

_timeout = partial(Wait, tag="deepep", ended="timeout", operation="a DeepEP exchange")


def _on_the_gpu(**fields: Any) -> Iterator[Fact]:
    """The kernel then traps, so the CUDA errors that follow are its own work."""
    yield _timeout(**fields)
    yield Stop(tag="job-cancelled", **fields)


PATTERNS = [
    Pattern(
        _timeout,
        ["DeepEP error: ", "Dispatch CPU wait exception"],
        r"DeepEP error: (?:timeout \(dispatch CPU\)|CPU recv timeout)|Dispatch CPU wait exception",
        {"RuntimeError: DeepEP error: timeout (dispatch CPU)": {}, "RuntimeError: DeepEP error: CPU recv timeout": {}, "RuntimeError: Dispatch CPU wait exception (buffer.hpp:90): CPU side received count": {}},
    ),
    Pattern(
        _on_the_gpu,
        ["DeepEP timeout", "DeepEP dispatch ", "DeepEP combine "],
        r"(?<!Warning: )DeepEP (?:timeout (?:check failed|for \w+ \w+)|(?:dispatch|combine) [\w ()]{0,40}timeout)",
        {"DeepEP timeout check failed: rank = 1, thread = 5, value = 1024)": {}, "DeepEP dispatch NVL receiver timeout, channel: 3, RDMA: 0, nvl: 2, src NVL: 5": {}, "DeepEP combine forwarder (RDMA check) timeout, channel: 1": {}},
    ),
    Pattern(
        partial(_timeout, handling="mentioned"),  # With a mask buffer it goes on without that peer.
        ["Warning: DeepEP timeout"],
        r"Warning: DeepEP timeout for (?:barrier|\w+ receive)",
        {"Warning: DeepEP timeout for dispatch receive, rank 1, local_expert_idx 3, src_rank 6": {}},
    ),
]  # fmt: skip
