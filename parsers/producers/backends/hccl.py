"""HCCL, on Ascend NPUs. Its ranks count within the group. torch_npu's watchdog prints PyTorch's own lines."""

from functools import partial

from parsers.facts import Wait
from parsers.pattern import Pattern

_timeout = partial(Wait, tag="hccl", ended="timeout")

PATTERNS = [
    Pattern(
        partial(_timeout, names_all=False),  # In a ring, each names only its neighbour.
        ["Notify register", "execution waiting times out"],
        r"(?:The wait execution of the Notify register times out|A timeout occurs when the Notify register waits|Communication operator execution waiting times out)"
        r"(?:.{0,160}?(?P<highlight>(?:remote rank:? \[|Waiting peer (?:rank|end): \[?)(?P<missing>\d{1,6})\]?))?(?:.{0,1200}?rankId\[(?P<group_rank>\d+)\])?",
        {
            "EI0002: The wait execution of the Notify register times out. Reason: The Notify register has not received the Notify record from remote rank: [2]. base information: []. group information: [group:[g], rankSize[4], rankId[1]]": {"missing": (2,), "group_rank": 1},
            "EI0002: The wait execution of the Notify register times out. Reason: The Notify register has not received the Notify record from remote rank [unknown].": {"missing": ()},
            "Communication_Error_Timeout(EI0002): Communication operator execution waiting times out. Waiting peer end: 7; task information: x": {"missing": (7,)},
        },
        numbered=True,
    ),
    Pattern(
        partial(_timeout, operation="HCCL's set-up", threatens="connecting"),
        ["Getting socket times out"],
        r"Getting socket times out",
        {"EI0006: [PID: 88] 2025-11-03-04:52:17.400.118 Getting socket times out. Reason: 1. The remote does not initiate a connect request": {}},
    ),
    Pattern(
        _timeout,
        ["The execution of the internal task times out"],
        r"The execution of the internal task times out",
        {"[Error]: The execution of the internal task times out. ": {}},
    ),
]  # fmt: skip
