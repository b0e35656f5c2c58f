"""vLLM, whose engine core calls its workers and waits for their answer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Exit, Fact, Wait
from parsers.pattern import Pattern, RegexAnchor
from parsers.producers.detectors import ENGINE, all_clear, killing, warning


def _gave_up(**fields: Any) -> Iterator[Fact]:
    yield Wait(tag="engine", ended="timeout", handling="mentioned", operation="a call to the workers", **fields)
    yield from killing(ENGINE, **fields)


PATTERNS = [
    Pattern(
        partial(warning, ENGINE, "vLLM"),
        ["No available shared memory broadcast block"],
        r"No available shared memory broadcast block found ?in (?P<seconds>\d{1,6}) second",
        {"No available shared memory broadcast block found in 60 seconds. This typically happens": {"seconds": 60}, "No available shared memory broadcast block foundin 60 second.": {}},
    ),
    Pattern(
        partial(all_clear, "vLLM"),
        ["warmup model) took", "Starting vLLM ", RegexAnchor(r"generation throughput: (?:[1-9]|0\.[1-9])"), "Graph capturing finished"],
        r"init engine \(.{0,60}\) took|Starting vLLM (?:API )?server|Avg generation throughput: (?:[1-9]|0\.[1-9])|Graph capturing finished",
        {"init engine (profile, create kv cache, warmup model) took 171.20 seconds": {}, "Starting vLLM server on http://0.0.0.0:8000": {}, "Avg generation throughput: 871.3 tokens/s": {}, "Graph capturing finished in 21 secs": {}},
        near_misses=["Avg generation throughput: 0.0 tokens/s"],
        is_hint=True,
    ),
    Pattern(
        _gave_up,
        ["Error: RPC call to", "Engine iteration timed out", "RayChannelTimeoutError", "Timed out waiting for engine"],
        r"(?<=Error: )RPC call to \w+ timed out\.|Engine iteration timed out|RayChannelTimeoutError(?=: )|(?<=Error: )Timed out waiting for engine(?:s| core processes) to \w+",
        {
            "TimeoutError: RPC call to execute_model timed out.": {},
            "Engine iteration timed out. This should never happen!": {},
            "ray.exceptions.RayChannelTimeoutError: System error: Timed out waiting for object available to read.": {},
            "TimeoutError: Timed out waiting for engines to sendinitial message on input socket.": {},
        },
        near_misses=['    raise TimeoutError(f"RPC call to {method} timed out.") from e'],
    ),
    Pattern(
        partial(Exit, by="launcher"),
        ["died unexpectedly"],
        r"Worker proc VllmWorker-(?P<rank>\d+) died unexpectedly(?: \(exit code: (?P<code>-?\d+)\))?",
        {"Worker proc VllmWorker-3 died unexpectedly (exit code: -9), shutting down executor.": {"rank": 3, "signal": 9}, "Worker proc VllmWorker-1 died unexpectedly, shutting down executor.": {"code": None}},
        numbered=True,
    ),
]  # fmt: skip
