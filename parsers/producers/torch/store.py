"""The TCP store and torchrun's rendezvous, through which processes first find each other."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import STORE, Error, Fact, Identity, Membership, Wait
from parsers.pattern import Pattern

_unreachable = partial(Error, tag="master-unreachable", scope="link", threatens="joining", is_echo=True)
_joining = partial(Wait, threatens="joining", operation="the rendezvous")


def _barrier(rank: int, group_size: int, joined: int, timed_out: bool = False, **fields: Any) -> Iterator[Fact]:
    yield Identity(rank=rank, **fields)
    yield Membership(tag="store-barrier", rank=rank, group_size=group_size, **fields)
    if joined < group_size:
        yield _joining(ended="timeout" if timed_out else None, is_announced=True, **fields)
    elif joined > group_size:
        yield Error(tag="overfull-store", scope="set-up", is_external=True, group_size=group_size, **fields)


def _key_timeout(key: str = "", waited: float | None = None, **fields: Any) -> Wait:
    """The store is up, and nobody wrote the key. Gloo's key for the default group ends in the rank that should have."""
    awaited = re.fullmatch(r"/?default_pg/0//cpu//0/(\d{1,6})", key)
    missing = (int(awaited[1]),) if awaited else ()
    return Wait(ended="timeout", handling="mentioned", operation=STORE, waited=waited, missing=missing, **fields)


def _lost(address: str | None = None, **fields: Any) -> Fact:
    """Unless it is raised, it is a background thread's warning, and says nothing of where the rank stands."""
    if "RendezvousConnectionError" in fields["line"].text:
        return _unreachable(precision=1, **fields)
    return Wait(ended="lost-peer", handling="mentioned", address=address, **fields)


PATTERNS = [
    Pattern(
        _unreachable,
        ["while trying to connect to", "has failed to connect to any network address", "connect() timed out"],
        r"The client socket has (?:timed out after \w+ while trying to connect to|failed to connect to any network address of) \((?P<address>[^,]{1,200}), (?P<port>\d+)\)|connect\(\) timed out",
        {"[c10d] The client socket has timed out after 60s while trying to connect to (node1, 29400).": {"address": "node1", "port": "29400"}},
    ),
    Pattern(
        partial(_unreachable, handling="mentioned"),
        ["cannot be retrieved (gai error", "client socket has failed to connect to [", "client socket has failed to connect to "],
        r"network addresses of \((?P<address>[^,]{0,200}), (?P<port>\d+)\) cannot be retrieved|client socket has failed to connect to (?P<address__2>\S{1,200}):(?P<port__2>\d+) \((?!errno: (?:97|99) |system error: 10049)",
        {"[c10d] The IPv6 network addresses of (head, 29500) cannot be retrieved (gai error: -2 - Name or service not known).": {"address": "head", "handling": "mentioned"}},
        near_misses=["[c10d] The client socket has failed to connect to [localhost]:29500 (errno: 99 - Cannot assign requested address)."],
    ),
    Pattern(
        partial(Error, tag="port-in-use", scope="set-up", threatens="joining", handling="mentioned"),
        ["ddress already in use", "failed to listen on any local"],
        r"^(?:.*?(?:bind to \S{1,80}:|port: )(?P<port>\d+))?.*?(?P<highlight>(?:Error: (?:\[Errno \d+\] )?|message: |errno: 98 - )[Aa]ddress already in use|server socket has failed to listen on any)",
        {
            "DistNetworkError: The server socket has failed to listen on any local network address. port: 29500, useIpv6: false, code: -98, name: EADDRINUSE, message: address already in use": {"port": "29500"},
            "RuntimeError: Address already in use": {"port": None},
        },
    ),
    Pattern(
        partial(_joining, ended="timeout"),
        ["waiting for clients", "RendezvousTimeoutError"],
        r"Timed out after \d+ seconds waiting for clients\. (?P<joined>\d+)/(?P<group_size>\d+) clients joined|(?<!raise )(?<!of type )RendezvousTimeoutError(?!\()",
        {"Timed out after 901 seconds waiting for clients. 3/4 clients joined.": {"joined": "3", "group_size": 4}, "torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError": {}},
        near_misses=["    raise RendezvousTimeoutError()"],
    ),
    Pattern(
        _barrier,
        ["in store based barrier"],
        r"(?:(?P<timed_out>Timed out) initializing process group in store based barrier on|Waiting in store based barrier to initialize process group for(?: [\d.]+ seconds)?) ?rank: (?P<rank>\d+), "
        r".{0,120}?\((?P<highlight>world_size=(?P<group_size>\d+), (?:worker_count|num_workers_joined)=(?P<joined>\d+))",
        {"Timed out initializing process group in store based barrier on rank: 1, for key: store_based_barrier_key:1 (world_size=4, worker_count=3, timeout=0:30:00)": {"ended": "timeout"}},
        numbered=True,
    ),
    Pattern(
        _key_timeout,
        ["Socket Timeout", "wait timeout after", "waitForInput: socket", "Wait timeout"],
        r"Socket Timeout|Error: Wait timeout|wait timeout after (?P<waited>\d+)ms(?:, keys: (?P<key>\S+))?|waitForInput: socket .{0,200}? timed out after (?P<waited__2>\d+)ms",
        {"DistStoreError: wait timeout after 12000ms, keys: /default_pg/0//cpu//0/4": {"waited": 12, "missing": (4,)}, "RuntimeError: Socket Timeout": {}},
    ),
    Pattern(
        _lost,
        ["failed on SocketImpl", "Failed to recv, got 0 bytes", "failed to recv, got 0 bytes", '"should dump" flag', "TCPStore check for dump key", "RendezvousConnectionError", "RendezvousClosedError", "Error: Connection reset by peer", "Error: Broken pipe", "error: Connection reset by peer"],
        r"failed on SocketImpl\(.{0,120}?remote=\[(?P<address>[^\]]+)\]|[Ff]ailed to recv, got 0 bytes|Failed to check the \"should dump\" flag|TCPStore check for dump key"
        r"|(?<!raise )Rendezvous(?:Connection|Closed)Error(?!\()|(?:RuntimeError|Dist\w+Error|got error): (?:Connection reset by peer|Broken pipe)",
        {"[c10d] recvValue failed on SocketImpl(fd=27, addr=[n2]:37580, remote=[n1]:29500): Failed to recv, got 0 bytes.": {"address": "n1"}, "RuntimeError: Connection reset by peer": {}},
        near_misses=["ConnectionResetError: Connection reset by peer"],
    ),
    Pattern(partial(Wait, tag="exit-hang", by="launcher", ended="timeout"), ["Error waiting on exit barrier"], r"Error waiting on exit barrier", {"Error waiting on exit barrier. Elapsed: 300.1 seconds": {}}),
]  # fmt: skip
