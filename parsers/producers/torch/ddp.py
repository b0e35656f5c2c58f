"""PyTorch's own consistency checks: collective fingerprints, DDP's reducer and constructor, and monitored barriers."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from parsers.facts import Error, Wait
from parsers.pattern import Pattern
from parsers.producers.names import operation_name

_FINGERPRINT = r"(?:(?!, but Rank ).){0,2000}"


def _fingerprint(own: str, group_rank: int, peer: int | None = None, **fields: Any) -> Wait:
    """What it says of the peer's call can be fictitious, so only its own is read."""

    def part(pattern: str) -> str:
        match = re.search(pattern, own)
        return match[1] if match else ""

    sequence, shape, dtype = (
        part(r"SequenceNumber=(\d{1,18})"),
        part(r"TensorShape=(\[[\d, ]+\])"),
        part(r"TensorDtypes=(\w+)"),
    )
    return Wait(
        tag="fingerprint",
        ended="mismatch",
        group_rank=group_rank,
        sequence=int(sequence) if sequence else None,
        operation=operation_name(part(r"OpType=([A-Z_]+)")),
        size=f"{shape} {dtype}".strip(),
        peer=peer,
        **fields,
    )


def _parameter_counts(group_rank: int, own: int, peer: int, peers_count: int, **fields: Any) -> Wait:
    if not 0 < peers_count < 10**6:
        return Wait(ended="abort", group_rank=group_rank, **fields)  # The gather failed, and left its buffer unfilled.
    size = f"{own:,} parameter{'s' * (own != 1)}"
    return Wait(
        tag="model-mismatch",
        ended="mismatch",
        group_rank=group_rank,
        operation="DDP's constructor",
        size=size,
        peer=peer,
        **fields,
    )


def _barrier_missed(missing: Sequence[int], plural: bool = False, waited: float | None = None, **fields: Any) -> Wait:
    """Its coordinator is rank 0 of the group."""
    return Wait(
        tag="monitored-barrier",
        ended="timeout",
        operation="monitored_barrier",
        group_rank=0,
        missing=missing,
        names_all=plural,
        waited=waited,
        **fields,
    )


PATTERNS = [
    Pattern(
        _fingerprint,
        ["Detected mismatch between collectives"],
        r"Rank (?P<group_rank>\d+) is running (?:inconsistent )?collective: CollectiveFingerPrint\((?P<own>"
        rf"(?P<highlight>(?:SequenceNumber=\d+(?:, )?)?OpType=\w+(?:, TensorShape=\[[\d, ]*\])?(?:, TensorDtypes=\w+)?){_FINGERPRINT})"
        r"(?:, but Rank (?P<peer>\d{1,6}) is running collective)?",
        {
            "Detected mismatch between collectives on ranks. Rank 1 is running collective: CollectiveFingerPrint(SequenceNumber=41OpType=BARRIER), but Rank 0 is running collective: CollectiveFingerPrint(SequenceNumber=0OpType=GATHER).Collectives differ": {"group_rank": 1, "peer": 0, "sequence": 41, "operation": "barrier"},
            "Detected mismatch between collectives on ranks. Rank 0 is running inconsistent collective: CollectiveFingerPrint(OpType=BROADCAST, TensorShape=[4]": {"peer": None, "size": "[4]"},
        },
        numbered=True,
        cut_short=r"between collectives(?!.*FingerPrint\()",
    ),
    Pattern(
        partial(Wait, tag="modules", ended="mismatch"),
        ["disagreement on list"],
        r"disagreement on list \w+ between rank0 and rank(?P<peer>\d{1,6})",
        {"RuntimeError: Detected a disagreement on list length between rank0 and rank3: ": {"peer": 3}},
    ),
    Pattern(
        partial(Error, tag="ddp-unused-parameters"),
        ["Expected to have finished reduction", "did not receive grad for rank", "training graph has changed", "LightningModule has parameters"],
        r"Expected to have finished reduction in the prior iteration|Your training graph has changed in this iteration|LightningModule has parameters that were not used"
        r"|did not receive grad for rank (?P<group_rank>\d+): (?P<parameters>.{0,200})",
        {"Parameter indices which did not receive grad for rank 2: 6 7": {"group_rank": 2, "parameters": "6 7"}, "RuntimeError: Expected to have finished reduction in the prior iteration before": {}, "RuntimeError: It looks like your LightningModule has parameters that were not used in producing the loss": {}},
        near_misses=["find_unused_parameters=True was specified in DDP constructor, but did not find any unused parameters"],
        numbered=True,
    ),
    Pattern(
        partial(Error, tag="ddp-repeated-gradient"),
        ["variable ready only once", "marked as ready twice"],
        r"Expected to mark a variable ready only once|Parameter at index (?P<parameters>\d+(?: with name \S+)?) has been marked as ready twice",
        {"Parameter at index 7 with name head.weight has been marked as ready twice. This": {"parameters": "7 with name head.weight"}},
    ),
    Pattern(
        _parameter_counts,
        ["DDP expects same model"],
        r"Rank (?P<group_rank>\d+) has (?P<own>\d+) params, while rank (?P<peer>\d{1,6}) has inconsistent (?P<peers_count>-?\d+) params",
        {"DDP expects same model across all ranks, but Rank 0 has 6 params, while rank 2 has inconsistent 8 params.": {"size": "6 parameters", "peer": 2}},
        numbered=True,
    ),
    Pattern(
        partial(Wait, tag="model-mismatch", ended="mismatch", operation="DDP's constructor", peer=0, others_agree=True),
        ["appears not to match"],
        r"(?:\[(?P<group_rank>\d+)\]: )?(?:params|replicas\[0\])\[(?P<index>\d+)\] in this process with (?P<size>\w+ \[[\d, ]*\]) appears not to match",
        {"RuntimeError: [2]: params[4] in this process with sizes [8, 16] appears not to match sizes of the same param in process 0.": {"group_rank": 2, "size": "sizes [8, 16]"}},
        numbered=True,
    ),
    Pattern(
        _barrier_missed,
        ["failed to pass monitoredBarrier"],
        r"Rank(?P<plural>s)? (?P<missing>\d[\d, ]*) failed to pass monitoredBarrier in (?P<waited>\d+) ms",
        {"[Rank 0]: Ranks 3, 4 failed to pass monitoredBarrier in 8000 ms": {"missing": (3, 4), "names_all": True}},
        numbered=True,
    ),
    Pattern(
        partial(Wait, ended="lost-peer", operation="monitored_barrier"),
        ["successfully reached monitoredBarrier", "timed out in monitoredBarrier"],
        r"Rank (?P<group_rank>\d+) (?:successfully reached|timed out in) monitoredBarrier",
        {"Rank 2 successfully reached monitoredBarrier, but received errors while waiting for send/recv from rank 0.": {"group_rank": 2}},
        numbered=True,
    ),
]  # fmt: skip
