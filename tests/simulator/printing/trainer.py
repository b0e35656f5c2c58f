"""The training script: its start-up, its progress and its end."""

from tests.simulator.printing import nccl
from tests.simulator.printing.decoys import add_decoys
from tests.simulator.printing.python import stamp

JOINED = 8  # Seconds from an attempt's start until its processes have met,
CONNECTED = 14  # until NCCL is ready,
FIRST_STEP = 20  # and until training begins.
TIMESTAMPED = ("rank-zero", "every-rank", "megatron")  # The trainers whose progress lines tell the time.


def introduce(run, ranks=None, size=None):
    """What the script says before it joins the others."""
    job, size = run.job, size or run.job.size
    for rank in run.ranks if ranks is None else ranks:
        if text := _introduction(job, rank, size):
            time = run.soon(run.began + 4, 1.5)
            run.say(rank, time, text.format(now=stamp(job.clock(rank.host, time))), "stdout", "world-size")


def _introduction(job, rank, size):
    if job.trainer == "lightning":
        return f"Initializing distributed: GLOBAL_RANK: {rank.number}, MEMBER: {rank.number + 1}/{size}"
    if job.trainer == "every-rank":
        return f"{{now}} INFO [rank {rank.number}] started: local_rank={rank.local} world_size={size} pid={rank.pid}"
    if rank.number == 0 and job.trainer == "megatron":
        data = size // job.tensor // job.pipeline
        return f"using world size: {size}, data-parallel size: {data}, tensor-model-parallel size: {job.tensor}, pipeline-model-parallel size: {job.pipeline}"
    if rank.number == 0 and job.trainer == "rank-zero":
        return f"{{now}} INFO run config: world_size={size} batch_size=16 precision=bf16"
    return ""


def meet(run, odd_hosts=None):
    """Rendezvous, and NCCL's first look around. `odd_hosts` maps a host to its own (network, NCCL version)."""
    job = run.job
    introduce(run)
    if job.trainer == "lightning":
        registered = (
            f"distributed_backend=nccl\nAll distributed processes registered. Starting with {job.size} processes"
        )
        run.say(run.ranks[0], run.began + JOINED, registered)
    for rank in run.ranks:
        network, version = (odd_hosts or {}).get(rank.host, (job.network, job.nccl))
        nccl.choose_network(run, rank, run.soon(run.began + JOINED + 1, 0.5), network, version)


def connect(run):
    job = run.job
    for rank in run.ranks:
        subgroups = [group for axis, group in job.groups_of(rank.number).items() if axis != "pp" and group != job.world]
        for index, group in enumerate([job.world, *subgroups]):
            nccl.init_line(run, rank, run.soon(run.began + CONNECTED - 2 + 2 * index), group, "START")
            nccl.init_line(run, rank, run.soon(run.began + CONNECTED - 1 + 2 * index), group, "COMPLETE")


def train(run, *, total=None, nan_from=None, odd_hosts=None):
    """Starts the job and completes `job.steps` of `total` steps. Returns when the last of them ended."""
    job = run.job
    meet(run, odd_hosts)
    connect(run)
    total = total or job.steps + run.rng.choice([500, 5000])
    every = max(job.steps // (5 if job.trainer == "every-rank" else 8), 1)
    for step in sorted({*range(every, job.steps + 1, every), *([total] if total == job.steps else [])}):
        loss = float("nan") if nan_from and step >= nan_from else 1.8 + 9 / (1 + step / 40) + run.rng.random() / 20
        _report_step(run, step, total, loss)
    add_decoys(run, run.began + JOINED, step_end(run, every + 0.5))
    return step_end(run, job.steps)


def step_end(run, step):
    return run.began + FIRST_STEP + step * run.step_time


def _report_step(run, step, total, loss):
    job = run.job
    speakers = {"every-rank": run.ranks, "megatron": run.ranks[-1:]}.get(job.trainer, run.ranks[:1])
    for rank in speakers:
        time = step_end(run, step) - run.rng.uniform(0.001, 0.02)
        now = job.clock(rank.host, time)
        if job.trainer == "megatron":
            text = f" [{now:%Y-%m-%d %H:%M:%S}] iteration {step:8}/{total:8} | consumed samples: {step * 256:12} | elapsed time per iteration (ms): {run.step_time * 1000:.1f} | lm loss: {loss:.6E} | number of skipped iterations:   0 | number of nan iterations:   0 |"
        elif job.trainer in ("lightning", "bar"):
            text = f"{'Epoch 0: ' * (job.trainer == 'lightning')}{_bar(step, total, run.step_time)}, loss={loss:.3f}]"
        else:
            who = f"[rank {rank.number}] " * (job.trainer == "every-rank")
            text = f"{stamp(now)} INFO {who}step {step}/{total} loss {loss:.4f} lr 3.0e-04"
        run.say(rank, time, text, "stdout", "progress")


def _bar(step, total, step_time):
    spent, left = ("{:02}:{:02}".format(*divmod(int(count * step_time), 60)) for count in (step, total - step))
    return f"{step * 100 // total:3}%|{'█' * (step * 10 // total):10}| {step}/{total} [{spent}<{left}, {step_time:5.2f}s/it"


def announce_the_end(run, time):
    job = run.job
    for rank in run.ranks if job.trainer == "every-rank" else run.ranks[:1]:
        now = job.clock(rank.host, time)
        text = {
            "lightning": f"`Trainer.fit` stopped: `max_steps={job.steps}` reached.",
            "megatron": f"[after training is done] datetime: {now:%Y-%m-%d %H:%M:%S} ",
            "every-rank": f"{stamp(now)} INFO [rank {rank.number}] training finished",
        }.get(job.trainer, f"{stamp(now)} INFO Training complete")
        run.say(rank, run.soon(time), text, "stdout")


def finish(run, **options):
    """Trains to the last step and exits cleanly."""
    time = train(run, total=run.job.steps, **options) + 1
    announce_the_end(run, time)
    for rank in run.ranks:
        nccl.destroy_line(run, rank, run.soon(time + 1))
        run.end(rank, run.soon(time + 2, 1), 0)
