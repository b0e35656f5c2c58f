"""Advice that several entries give, spelled for the job's own versions and scheduler."""

from collections.abc import Sequence

from app.analysis import Analysis
from app.catalogue.versions import Versions
from app.report import Advice
from app.wording import listed


def fix(text: str, command: str | None = None) -> Advice:
    return Advice(kind="fix", text=text, command=command)


def workaround(text: str, command: str | None = None) -> Advice:
    return Advice(kind="workaround", text=text, command=command)


def learn(text: str, command: str | None = None) -> Advice:
    return Advice(kind="learn", text=text, command=command)


def uses_slurm(analysis: Analysis) -> bool:
    run = analysis.run
    said = any(fact.details.get("scheduler") or "slurm" in fact.line.text for fact in run.facts.by("scheduler"))
    return said or any("slurm" in line.file for line in run.lines[:1])


def exclude(analysis: Analysis, hosts: Sequence[str]) -> Advice:
    if not hosts:
        return workaround("Run the job again without that node, and have it checked.")
    command = f"sbatch --exclude={','.join(hosts)} …" if uses_slurm(analysis) else None
    return workaround(f"Run the job again without {listed(hosts)}, and have it checked.", command)


def kernel_log(hosts: Sequence[str | None], pattern: str) -> Advice:
    named = listed(sorted({host for host in hosts if host})) or "that node"
    return learn(
        f"Read the kernel's log on {named}, and upload it with these logs.", f"dmesg -T | grep -iE '{pattern}'"
    )


def nccl_debug() -> Advice:
    return learn("Have NCCL say what it chose and what failed.", "export NCCL_DEBUG=INFO")


def catch_the_stacks() -> Advice:
    return learn(
        "To get each rank's line of code the next time it hangs:", "ranklane run --stall-after 5m -- torchrun …"
    )


def evidence_for_next_time(analysis: Analysis) -> list[Advice]:
    """The settings that would have named the rank, for this job's PyTorch and NCCL."""
    facts, versions = analysis.run.facts, Versions(analysis.run)
    advice = [catch_the_stacks()]
    if facts.tagged("ray"):
        advice.insert(0, learn("Stop Ray from folding the ranks' lines into one.", "export RAY_DEDUP_LOGS=0"))
    if facts.tagged("gloo") and not facts.tagged("init"):
        text = "Have PyTorch check every collective, and name the rank that differs. It is slow."
        return [*advice, learn(text, "export TORCH_DISTRIBUTED_DEBUG=DETAIL")]
    if versions.torch_before((2, 2)):
        advice.append(learn("Have each timeout list the ranks that never joined.", "export NCCL_DESYNC_DEBUG=1"))
    elif not facts.tagged("recorder"):
        prefix = "TORCH_FR_DUMP_TEMP_FILE" if versions.torch[0] >= (2, 8) else "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"
        settings = f"TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 {prefix}=/shared/trace_rank_"
        advice.append(learn("Turn on the Flight Recorder, and upload its dumps with the logs.", f"export {settings}"))
    if versions.nccl_since((2, 24)):
        advice.append(learn("While it hangs, take two RAS reports a minute apart on one of its nodes.", "ncclras"))
    if not facts.tagged("init"):
        advice.append(nccl_debug())
    return advice
