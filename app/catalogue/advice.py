"""Advice that several entries give, spelled for the job's own versions and scheduler."""

import shlex
from collections.abc import Sequence

from app.analysis import Analysis
from app.catalogue.frameworks import OTHER_BACKENDS, uses
from app.catalogue.versions import Versions
from app.job.run import Run
from app.report import Advice
from app.wording import listed


def fix(text: str, command: str | None = None) -> Advice:
    return Advice(kind="fix", text=text, command=command)


def workaround(text: str, command: str | None = None) -> Advice:
    return Advice(kind="workaround", text=text, command=command)


def learn(text: str, command: str | None = None) -> Advice:
    return Advice(kind="learn", text=text, command=command)


def exclude(analysis: Analysis, hosts: Sequence[str]) -> Advice:
    if not hosts:
        return workaround("Run the job again without that node, and have it checked.")
    command = f"sbatch --exclude={shlex.quote(','.join(hosts))} …" if uses(analysis.run, "Slurm") else None
    return workaround(f"Run the job again without {listed(hosts)}, and have it checked.", command)


def kernel_log(hosts: Sequence[str | None], pattern: str) -> Advice:
    named = listed(sorted({host for host in hosts if host})) or "that node"
    return learn(
        f"Read the kernel's log on {named}, and upload it with these logs.", f"dmesg -T | grep -iE '{pattern}'"
    )


def adapter(run: Run) -> str:
    """Its driver's name in a kernel's log."""
    return "efa" if uses(run, "EFA") else "mlx5"


def nccl_debug() -> Advice:
    return learn("Have NCCL say what it chose and what failed.", "export NCCL_DEBUG=INFO")


def catch_the_stacks(outcomes: str = "") -> Advice:
    """`outcomes` says what each finding would mean."""
    text = f"Run it again under `ranklane run`, which takes every rank's stack when it stalls. {outcomes}"
    return learn(text.strip(), "ranklane run --stall-after 5m -- YOUR_COMMAND")


WHO_STANDS_APART = (
    "A rank that stands apart from the rest is the culprit, at that line; "
    "if all stand in one collective, it is the network or a GPU."
)


_LOOK_TWICE = learn(
    "Take the stacks twice, a minute apart, with their native frames. "
    "If a rank has moved, the job is slow and not hung; if none has, those frames show what each waits for.",
    "py-spy dump --native --pid PID",
)


def check_each_call(run: Run) -> list[Advice]:
    """On PyTorch 2.13 the check itself crashes DDP's constructor under Gloo."""
    text = "Have PyTorch stop at the first call that differs, and name the rank. It is slow."
    is_safe = uses(run, "Gloo") and Versions(run).torch_before((2, 13))
    return [] if uses(run, *OTHER_BACKENDS) and not is_safe else [learn(text, "export TORCH_DISTRIBUTED_DEBUG=DETAIL")]


def evidence_for_next_time(analysis: Analysis) -> list[Advice]:
    """The settings that would have named the rank, for this job's PyTorch and NCCL."""
    run, facts, versions = analysis.run, analysis.run.facts, Versions(analysis.run)
    advice = [_LOOK_TWICE if analysis.states.stacks else catch_the_stacks(WHO_STANDS_APART)]
    if facts.tagged("ray"):
        advice.insert(0, learn("Stop Ray from folding the ranks' lines into one.", "export RAY_DEDUP_LOGS=0"))
    if uses(run, *OTHER_BACKENDS):
        return [*advice, *check_each_call(run)]
    if versions.torch_before((2, 2)):
        advice.append(learn("Have each timeout list the ranks that never joined.", "export NCCL_DESYNC_DEBUG=1"))
    elif not facts.tagged("recorder"):
        prefix = "TORCH_FR_DUMP_TEMP_FILE" if versions.torch[0] >= (2, 8) else "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"
        settings = f"TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 {prefix}=/shared/trace_rank_"
        advice.append(learn("Turn on the Flight Recorder, and upload its dumps with the logs.", f"export {settings}"))
    if versions.nccl_since((2, 24)):
        ask = "While it hangs, ask NCCL's RAS service twice, a minute apart, on one of its nodes."
        advice.append(learn(ask, 'echo "VERBOSE STATUS" | nc localhost 28028'))
    if not facts.tagged("init"):
        advice.append(nccl_debug())
    return advice


SHARED_MEMORY = learn(
    "In a container, rule out a tiny `/dev/shm`: if it has only megabytes, use `--shm-size=10g --ulimit memlock=-1`.",
    "df -h /dev/shm",
)
WITHOUT_P2P = workaround(
    "Run it once without peer-to-peer between the GPUs. "
    "If it then trains, ACS or the IOMMU is in the way; if not, look at shared memory and the network.",
    "export NCCL_P2P_DISABLE=1",
)
