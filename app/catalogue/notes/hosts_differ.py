import re
from collections.abc import Iterator

from app.analysis import Analysis
from app.catalogue.advice import fix
from app.catalogue.entry import Comparison, Variant, Wording, cite, cite_variants, remark
from app.job.index import group_by
from app.wording import listed
from parsers.facts import Setting

_PER_HOST = re.compile(r"IFNAME|HCA|DEBUG|HOSTID|COMM_ID|TOPO|GID_INDEX|_FILE")


@remark("hosts-differ", "Hosts differ in NCCL version or settings", "fix-config")
def hosts_differ(analysis: Analysis) -> Iterator[Wording]:
    """Hosts run different NCCL versions, or give an `NCCL_*` variable different values. Either can hang a job."""
    run = analysis.run
    compared = (
        s for s in run.facts(Setting) if s.name == "NCCL" or (s.tag == "variable" and not _PER_HOST.search(s.name))
    )
    for settings in group_by(compared, lambda setting: setting.name):
        values = group_by(settings, lambda setting: setting.value)
        hosts = [
            sorted({run.host_of(setting) or run.process_of(setting).place for setting in alike}) for alike in values
        ]
        if len(set(map(tuple, hosts))) > 1:
            variants = [
                Variant(f"{alike[0].value} on {listed(names)}", list(map(run.process_of, alike)), evidence=cite(alike))
                for alike, names in zip(values[:8], hosts, strict=False)
            ]
            name = "the NCCL version" if settings[0].name == "NCCL" else settings[0].name
            yield Wording(
                summary=f"Hosts differ in {name}: {listed(sorted(alike[0].value for alike in values))}",
                evidence=cite_variants(variants),
                advice=[fix("Run the same image, with the same NCCL variables, on every node.")],
                comparison=Comparison("hosts", "Who has what", variants),
                why_not_cause="It can cause hangs and truncated messages, but these logs do not show that it did.",
            )
