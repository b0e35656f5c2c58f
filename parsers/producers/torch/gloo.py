"""Gloo, the CPU backend. Its errors name no operation, number or rank."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Error, Fact, Mark, Membership, Wait
from parsers.pattern import Pattern


def _connected(peers: int, **fields: Any) -> Iterator[Fact]:
    yield Mark(kind="joined", tag="connected", **fields)
    if peers:
        yield Membership(group_size=peers + 1, **fields)


PATTERNS = [
    Pattern(
        _connected,
        ["[Gloo] Rank "],
        r"\[Gloo\] Rank \d+ is connected to (?P<peers>\d+) peer ranks\. Expected number of connected peer ranks is : (?P=peers)$",
        {"[Gloo] Rank 1 is connected to 3 peer ranks. Expected number of connected peer ranks is : 3": {"group_size": 4}},
        near_misses=["[Gloo] Rank 1 is connected to 32 peer ranks. Expected number of connected peer ranks is : 3"],
    ),
    Pattern(
        partial(Wait, tag="gloo", ended="timeout"),
        ["Timed out waiting", "Application timeout caused pair closure"],
        r"Timed out waiting (?P<waited>\d+)ms for (?:recv|send) operation|Application timeout caused pair closure",
        {"[../gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 12000ms for recv operation to complete": {"waited": 12}},
    ),
    Pattern(
        partial(Wait, tag="gloo", ended="lost-peer"),
        ["Connection closed by peer", "Read error [", "writev ["],
        r"(?:Connection closed by peer|Read error|writev) \[(?P<address>[^\]]{1,80})\]|(?<=\d\] )Connection closed by peer",
        {"[../gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:4936": {"address": "10.0.0.7"}, "Read error [10.0.0.8]:2442: Connection reset by peer": {"address": "10.0.0.8"}},
    ),
    Pattern(
        partial(Wait, tag="wrong-size", ended="mismatch"),
        ["op.preamble.length <= op.nbytes"],
        r"op\.preamble\.length <= op\.nbytes(?:\. \d+ vs \d+)?",
        {"[enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 968 vs 4. Received": {}},
    ),
    Pattern(
        partial(Error, tag="network-unreachable", scope="link", is_echo=True),
        ["connectFullMesh failed", "Unable to find address for", "] connect [", "] Connect timeout", "Unable to find interface for", "SO_ERROR: "],
        r"(?:Gloo connectFullMesh failed|optval == 0(?=.{0,30}SO_ERROR)|Unable to find (?:address|interface) for|\.cc:\d+\] (?:connect|Connect timeout)(?= \[))"
        r"(?=(?:.{0,300}?(?P<message>Connection refused))?)(?:.{0,300}?\[(?P<address>[\da-f.:]{7,})\]:\d)?",
        {
            "Gloo connectFullMesh failed with [pair.cc:152] timed out connecting: SO_ERROR: Connection refused, remote=[127.0.0.1]:33686$1": {"address": "127.0.0.1", "message": "Connection refused"},
            "[enforce fail at device.cc:83] ifa != nullptr. Unable to find address for: eth9": {"address": None},
        },
    ),
]  # fmt: skip
