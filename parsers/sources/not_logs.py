"""Tells what people wrote from what a job printed: a run's folder holds its source, scripts and settings too."""

import ast
import re
from contextlib import suppress

_NAMES = {
    "source code": r".*\.(?:py[iwx]?|c|cc|cpp|cuh?|h|hpp|rs|go|js|ts|lua|jl|diff|patch)",
    "a script": r".*\.(?:(?:ba|z|c)?sh|sbatch|slurm|slrm|pbs|lsf|ps1|bat|mk|cmake)|(?:Make|Docker|Jenkins)file",
    "configuration": r".*\.(?:ya?ml|toml|ini|cfg|conf|gin|jsonnet|lock|env|properties)|\.(?:env\b.*|\w+rc|\w+ignore)"
    r"|(?:requirements|constraints|CMakeLists).*\.txt",
    "documentation": r"(?:README|CHANGELOG|CONTRIBUTING|LICEN[CS]E|NOTICE|FAQ|TROUBLESHOOTING|TODO)(?:[._-]\w+)?"
    r"(?:\.(?:md|txt))?|.*\.(?:rst|tex|adoc)",
}
_NAMED = {kind: re.compile(rf"(?i:{names})(?: \(\d+\))?") for kind, names in _NAMES.items()}
_NAMED_A_LOG = re.compile(r"(?i)\.(?:log|out|err|[oe]\d+)\b|std(?:out|err)")
_PRINTED = re.compile(rb"(?m)^(?:\[rank\d+\]:|.{0,40}\d\d:\d\d:\d\d[.,\] ]|.{0,80} NCCL [A-Z]{4} )")
_IMPORTS = re.compile(rb"(?m)^(?:import \w|from [\w.]+ import |def \w+\(|print\()")
_LINES_JUDGED = 4096


def is_a_pods_status(head: bytes) -> bool:
    """`kubectl get pod -o yaml` looks like configuration, and says why a container ended."""
    return b"containerStatuses" in head


def not_a_log(name: str, head: bytes) -> str | None:
    """What the file is instead. Lines that only a job prints outweigh its name."""
    base = name.rpartition("/")[2]
    kind = next((kind for kind, names in _NAMED.items() if names.fullmatch(base)), None)
    if kind is None and not _NAMED_A_LOG.search(base):
        kind = _by_content(head)
    if kind is None or is_a_pods_status(head):
        return None
    start = head[:_LINES_JUDGED]
    return None if kind != "documentation" and 2 * len(_PRINTED.findall(start)) > start.count(b"\n") > 1 else kind


def _by_content(head: bytes) -> str | None:
    if _IMPORTS.search(head, 0, _LINES_JUDGED):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            ast.parse(head)
            return "source code"
    # A batch job often prints its own script first.
    return "a script" if head.startswith(b"#!") and not _PRINTED.search(head) else None
