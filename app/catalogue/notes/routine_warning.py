from collections.abc import Iterator

from app.analysis import Analysis
from app.catalogue.entry import Wording, cite, remark
from app.job.index import group_by
from parsers.facts import Setting

_MEANINGS = {
    "ipv6": ("A socket could not use IPv6", "PyTorch tries IPv6 first, and then uses IPv4."),
    "plugin": ("NCCL found no plugin", "Plugins are optional, except on networks such as EFA that need one."),
    "verbs": ("NCCL could not open libibverbs", "It uses sockets instead, as it should on a host without InfiniBand."),
    "kernel": ("The kernel is older than Accelerate recommends", "It is printed on every run on such a host."),
    "unused": ("DDP found no unused parameters", "It only says that `find_unused_parameters=True` costs time."),
    "leak": ("The process group was not destroyed", "It is printed as a process exits, for whatever reason."),
}


@remark("routine-warning", "A warning that healthy jobs print", "none")
def routine_warning(analysis: Analysis) -> Iterator[Wording]:
    """Lines that look alarming, and that healthy jobs print too: about IPv6, plugins, libibverbs or the kernel."""
    routine = (setting for setting in analysis.run.facts(Setting) if setting.tag == "routine")
    for warnings in group_by(routine, lambda warning: warning.name):
        summary, meaning = _MEANINGS[warnings[0].name]
        yield Wording(summary, [cite(warnings)], why_not_cause=meaning)
