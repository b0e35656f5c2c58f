"""NCCL's INFO lines: how large its communicators are, and what it chose."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from parsers.facts import Fact, Identity, Mark, Membership, Setting
from parsers.pattern import Pattern, RegexAnchor

_LONGEST_RING_SHOWN = 20


def _ring(ranks: Sequence[int], **fields: Any) -> Iterator[Membership]:
    if len(ranks) < _LONGEST_RING_SHOWN:
        yield Membership(group_size=len(ranks), **fields)


def _version(version: str, cuda: str = "", warms_up: bool = False, **fields: Any) -> Iterator[Fact]:
    yield Setting(tag="version", name="NCCL", value=version, **fields)
    yield Mark(kind="joined", tag="warm-up" if warms_up else "", **fields)  # vLLM goes straight into an all-reduce.
    if cuda:
        yield Setting(tag="version", name="CUDA", value=cuda, **fields)


def _driver(number: int, **fields: Any) -> Setting:
    return Setting(tag="version", name="CUDA driver", value=f"{number // 1000}.{number % 1000 // 10}", **fields)


def _bootstrap(interface: str, address: str, **fields: Any) -> Iterator[Fact]:
    yield Identity(address=address, **fields)
    is_private = re.match(r"lo$|docker|veth|virbr|br-[\da-f]{12}|cni\d|lxcbr|podman", interface)
    fields["details"] = {"address": address}
    yield Setting(tag="private-interface" if is_private else "interface", name="interface", value=interface, **fields)


PATTERNS = [
    Pattern(
        Membership,
        [" rank 0 nRanks "],
        r"rank 0 nRanks (?P<group_size>\d+) nNodes",
        {"NCCL INFO comm 0x55a1 rank 0 nRanks 16 nNodes 2 localRanks 8 localRank 0 MNNVL 0": {"group_size": 16}},
        numbered=True,
    ),
    Pattern(
        _ring,
        [RegexAnchor(r"Channel 00/\d\d : ")],
        r"Channel 00/\d\d :(?P<ranks>(?: +\d+)+)$",
        {"NCCL INFO Channel 00/02 :    0   1   2   3": {"group_size": 4}},
        numbered=True,
    ),
    Pattern(
        _version,
        ["NCCL version 2", "RCCL version", "using nccl=="],
        r"(?:[NR]CCL version:? (?:: )?|(?P<warms_up>using nccl==))(?P<version>2\.\d+\.\d+)(?:\+cuda(?P<cuda>\d+\.\d+))?",
        {"NCCL version 2.21.5+cuda12.4": {"name": "CUDA", "value": "12.4"}, "RCCL version : 2.20.5-HEAD": {"value": "2.20.5"}, "vLLM is using nccl==2.21.5": {"tag": "warm-up"}},
        numbered=True,
    ),
    Pattern(
        _bootstrap,
        ["Bootstrap : Using", "Bootstrap: Using"],
        r"Bootstrap ?: Using (?:\[0\])?(?P<interface>[\w.@-]+):(?P<address>[\da-f.:]+)",
        {"NCCL INFO Bootstrap : Using [0]eno2:10.1.0.5<0>": {"address": "10.1.0.5"}},
    ),
    Pattern(_driver, ["NCCL INFO cudaDriverVersion"], r"cudaDriverVersion (?P<number>\d{4,5})\b", {"NCCL INFO cudaDriverVersion 12040": {"value": "12.4"}}, numbered=True),
    Pattern(partial(Setting, name="network"), ["NCCL INFO Using network"], r"Using network (?P<value>\w[\w ]{0,40})", {"NCCL INFO Using network AWS Libfabric": {"value": "AWS Libfabric"}}),
    Pattern(
        partial(Setting, name="transport"),
        [RegexAnchor(r"Channel 00(?:/0)? : (?:\d+\[\w+\] -> 0\[|0\[)")],  # Rank 0's own links stand for all.
        r"Channel 00(?:/0)? : \d+\[\w+\] -> \d+\[\w+\] (?:\[\w+\] )?(?P<highlight>via (?P<value>[A-Z0-9]+(?:/\w+(?: Libfabric)?)*))",
        {"NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC comm 0x56": {"value": "P2P/IPC"}, "NCCL INFO Channel 00 : 15[7] -> 0[0] [receive] via NET/IB/0/GDRDMA": {"value": "NET/IB/0/GDRDMA"}},
    ),
    Pattern(
        partial(Setting, name="InfiniBand"),
        ["NET/IB : Using [0]", "NET/IB : Unable to open device"],
        r"NET/IB : Using \[0\]\S+|NET/IB : Unable to open device \S+",
        {"NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.1<0>": {}},
        near_misses=["NCCL INFO NET/IB : Using [RO]; OOB eth0:10.0.0.1<0>"],
    ),
    Pattern(
        partial(Setting, tag="variable"),
        ["set by environment to", "NCCL_IB_HCA set to"],
        r"(?P<name>[NR]CCL_\w+) set (?:by environment )?to (?P<value>.{0,200}?)\.?(?: \[repeated .*)?$",
        {"NCCL INFO NCCL_IB_DISABLE set by environment to 1.": {"name": "NCCL_IB_DISABLE", "value": "1"}},
        numbered=True,
    ),
]  # fmt: skip
