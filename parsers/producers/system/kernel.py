"""The kernel's log, from dmesg, the journal or syslog."""

import re
from collections.abc import Iterator
from typing import Any

from parsers.facts import Error
from parsers.pattern import Pattern

_SYSLOG_HOST = re.compile(r"([\w.-]{1,100}) kernel: ")
_NVLINK_XIDS = (74, *range(144, 151), 155)
_APPLICATION_XIDS = (13, 31, 43)
_HARDWARE_XIDS = {
    46: "a timeout",
    48: "an uncorrectable memory error",
    62: "a halted microcontroller",
    64: "a failed row remap",
    79: "it fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
    109: "a context-switch timeout",
    110: "a security fault",
    119: "a GSP timeout",
    120: "a GSP error",
    136: "a failed NVLink training",
    140: "an unrecovered memory error",
    143: "a failed initialisation",
    154: "the driver asks for a reset",
    156: "a retired resource",
    158: "a fatal timeout",
} | dict.fromkeys(_NVLINK_XIDS, "an NVLink error")
_NEEDS_A_RESET = re.compile(r"to 0x\w+ \((?:GPU Reset Required|Node Reboot Required|Drain and Reset)\)")
_GPU_EFFECTS = ("cuda-error", "gpu-hardware-fault", "rank-crashed")


def _error(**fields: Any) -> Error:
    line = fields["line"]
    match = _SYSLOG_HOST.search(line.text[:200])
    return Error(by="system", is_external=True, host=match[1] if match else line.speaker.node, **fields)


def _xid(
    address: str, code: int = 79, switch: bool = False, detail: str = "", pid: int | None = None, **fields: Any
) -> Iterator[Error]:
    bus_id = (
        None if switch else f"{int(address.replace(':', '') + '0', 16):x}"
    )  # As NCCL prints it: 0000:db:00 is db000.
    fields["details"] |= {"xid": str(code), "meaning": _HARDWARE_XIDS.get(code, "an NVSwitch error")}
    is_harmless = "Nonfatal" in detail or (code == 154 and not _NEEDS_A_RESET.search(detail))
    if "Fatal" in detail if switch else code in _HARDWARE_XIDS and not is_harmless:
        # A GPU that fails takes its links down, and the GPUs at their other ends report that. 154 and 156 are notices.
        precision = 1 if code in (*_NVLINK_XIDS, 154, 156) else 2
        is_contained = code == 94 and "RST: Yes" not in detail  # It ends one process, and the GPU stays sound.
        yield _error(
            tag="gpu-hardware-fault",
            scope="process" if is_contained else "gpu",
            bus_id=bus_id,
            pid=pid,
            precision=precision,
            effects=_GPU_EFFECTS,
            **fields,
        )
    elif code in _APPLICATION_XIDS:
        yield _error(tag="cuda-error", bus_id=bus_id, pid=pid, precision=1, effects=_GPU_EFFECTS, **fields)


def _oom_kill(pid: int, name: str, **fields: Any) -> Error:
    is_python = re.search("(?i)python|^pt_|torch|ray|vllm", name)
    effects = ("rank-killed", "dataloader-worker-died", "host-oom")
    return _error(tag="host-oom", pid=pid, precision=2 if is_python else 0, effects=effects, **fields)


PATTERNS = [
    Pattern(
        _xid,
        ["Xid (PCI:", "GPU has fallen off the bus"],
        r"(?:(?P<switch>S)?Xid \(PCI:(?P<address>[\da-fA-F]{4,8}:[\da-fA-F]{2}:[\da-fA-F]{2})[^)]{0,20}\): (?P<code>\d+)),? ?(?:pid=(?:(?P<pid>\d+)|[^,]*), (?:name=[^,]*, )?)?(?P<detail>.{0,200})"
        r"|NVRM: GPU (?:at )?(?P<address__2>[\da-f]{4}:[\da-f]{2}:[\da-f]{2})\.\d:? (?P<detail__2>(?:GPU )?has fallen off the bus)",
        {
            "NVRM: Xid (PCI:0000:ab:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.": {"xid": "79", "pid": None, "bus_id": "ab000"},
            "Dec 28 09:07:25 ml14 kernel: NVRM: Xid (PCI:0001:9a:00): 31, pid=13989, name=python, Ch 08": {"pid": 13989, "host": "ml14", "bus_id": "19a000"},
        },
        numbered=True,
    ),
    Pattern(
        _oom_kill,
        ["Killed process", "Kill process"],
        r"Kill(?:ed)? process (?P<pid>\d+) \((?P<name>[^)]{0,40})\)",
        {"Memory cgroup out of memory: Killed process 4101 (python) total-vm:79905000kB": {"pid": 4101}},
        numbered=True,
    ),
]  # fmt: skip
