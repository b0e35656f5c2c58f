"""The versions, variables and transports that libraries stated."""

import re

from app.catalogue.entry import cite
from app.changes import Value
from app.diagnosis.findings import evidence_of
from app.job.index import group_by
from app.job.run import Run
from app.report import ChangeKind
from app.wording import listed
from parsers.facts import Setting

_OF_ONE_RUN = re.compile(r"HOSTID|COMM_ID|DEBUG_FILE|DUMP_FILE")
_ADAPTER_NUMBER = re.compile(r"/\d+\b")


def nccl_values(run: Run) -> dict[str, Value]:
    named = [(*label, setting) for setting in run.facts(Setting) if (label := _label(setting))]
    found = {}
    for alike in group_by(named, lambda each: each[0]):
        name, kind, _ = alike[0]
        by_value = {_ADAPTER_NUMBER.sub("", s.value) if kind == "transport" else s.value: s for *_, s in alike[::-1]}
        text = listed(sorted(by_value))
        # Of several, the one that differs from a good run is most often the slow one or the rare one.
        shown = by_value.get("Socket") or by_value.get("NET/Socket") or next(iter(by_value.values()))
        source = "NCCL" if kind == "nccl" else name
        line = evidence_of(cite(shown), run)
        found[name] = Value(kind=kind, text=text, lasting=" ".join(sorted(by_value)), source=source, line=line)
    # Whenever NCCL names its network, it has named the variables that were set.
    if network := found.get("NCCL network"):
        network.source = "NCCL"
    return found


def _label(setting: Setting) -> tuple[str, ChangeKind] | None:
    if setting.tag == "version":
        return f"{setting.name} version", "version"
    if setting.tag == "variable":
        return None if _OF_ONE_RUN.search(setting.name) else (setting.name, "nccl")
    return (f"NCCL {setting.name}", "transport") if setting.name in ("network", "transport", "interface") else None
