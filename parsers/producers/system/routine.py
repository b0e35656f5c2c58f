"""Warnings, from several producers, that healthy jobs print too."""

from functools import partial

from parsers.facts import Setting
from parsers.pattern import Pattern


def _routine(about: str, anchor: str, example: str) -> Pattern:
    return Pattern(partial(Setting, tag="routine", name=about), [anchor], anchor, {example: {"name": about}})


PATTERNS = [
    _routine("ipv6", "errno: 97 - Address family not supported", "[c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family not supported by protocol)."),
    _routine("plugin", "No plugin found", "NCCL INFO NET/Plugin : No plugin found (libnccl-net.so), using internal implementation"),
    _routine("verbs", "Failed to open libibverbs", "misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]"),
    _routine("kernel", "which is below the recommended minimum", "Detected kernel version 4.18.0, which is below the recommended minimum of 5.5.0"),
    _routine("unused", "did not find any unused parameters", "find_unused_parameters=True was specified in DDP constructor, but did not find any unused parameters"),
    _routine("leak", "was not called before program exit", "WARNING: destroy_process_group() was not called before program exit"),
]  # fmt: skip
