"""PyTorch Lightning's roll call."""

from collections.abc import Iterator
from typing import Any

from parsers.facts import Fact, Identity, Mark, Membership, Wait
from parsers.pattern import Pattern


def _member(rank: int, group_size: int, **fields: Any) -> Iterator[Fact]:
    """Every process prints it before it joins the others."""
    yield Identity(rank=rank, **fields)
    yield Membership(tag="lightning", rank=rank, group_size=group_size, **fields)
    yield Wait(operation="the rendezvous", threatens="joining", is_announced=True, **fields)


def _registered(group_size: int, **fields: Any) -> Iterator[Fact]:
    yield Membership(group_size=group_size, **fields)
    yield Mark(kind="joined", tag="connected", **fields)


PATTERNS = [
    Pattern(
        _member,
        [", MEMBER: "],
        r"GLOBAL_RANK: (?P<rank>\d+), MEMBER: \d+/(?P<group_size>\d+)",
        {"Initializing distributed: GLOBAL_RANK: 2, MEMBER: 3/6": {"rank": 2, "group_size": 6}},
        numbered=True,
    ),
    Pattern(
        _registered,
        ["processes registered"],
        r"processes registered\. Starting (?:ddp )?with (?P<group_size>\d+) processes",
        {"All distributed processes registered. Starting with 8 processes": {"group_size": 8}},
    ),
]  # fmt: skip
