from collections.abc import Iterator

from app.analysis import Analysis
from app.catalogue.advice import fix
from app.catalogue.entry import Wording, cite, remark
from app.catalogue.phrases import on_hosts
from parsers.facts import Setting


@remark("socket-fallback", "NCCL fell back to sockets", "fix-config")
def socket_fallback(analysis: Analysis) -> Iterator[Wording]:
    """Some hosts use plain sockets although the job has InfiniBand. NCCL says so only at INFO level, and it is slow."""
    run, settings = analysis.run, analysis.run.facts(Setting)
    sockets = [setting for setting in settings if (setting.name, setting.value) == ("network", "Socket")]
    fast = [setting for setting in settings if setting.name == "network" and setting.value != "Socket"]
    chosen = any(setting.name in ("NCCL_IB_DISABLE", "NCCL_NET") and setting.value != "0" for setting in settings)
    expected = any(setting.name in ("InfiniBand", "NCCL_IB_HCA") for setting in settings)
    if sockets and (fast or (expected and not chosen and len(run.hosts) > 1)):
        slow = run.processes_of(sockets)
        contrast = f"and {fast[0].value} elsewhere" if fast else "although there is InfiniBand"
        yield Wording(
            summary=f"NCCL uses sockets{on_hosts(slow)}, {contrast}",
            evidence=[cite(found) for found in (sockets, fast) if found],
            advice=[
                fix(
                    "Check that the adapters are up and visible to the job there, and that libibverbs is installed.",
                    "ibstat; ls /dev/infiniband",
                )
            ],
            about=slow,
            why_not_cause="It makes a job slow, and hosts that disagree may fail to connect, but it is no error.",
        )
