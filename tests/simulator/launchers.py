"""How each launcher answers a dead rank or a signal: whom it kills, when, and what it prints."""

from itertools import groupby
from math import inf
from signal import Signals, strsignal

from tests.simulator.job import SLURM
from tests.simulator.printing import slurm, torchrun
from tests.simulator.printing.python import stamp
from tests.simulator.run import SIGKILL, SIGTERM

GRACE = 30  # Seconds between SIGTERM and SIGKILL.


def supervise(run, *, will_restart=False):
    """Plays the launcher's part in the current attempt, and cuts each rank's script where it dies."""
    job = run.job
    hosts = [host for host in job.hosts if host not in run.lost_hosts]
    if job.launcher.endswith("torchrun"):
        for host in hosts:
            _torchrun(run, host, will_restart)
    elif job.launcher == "deepspeed":
        for host in hosts:
            _deepspeed(run, host)
    else:
        {"srun": _srun, "mpirun": _mpirun, "ray": _ray}[job.launcher](run)
    if job.launcher in SLURM and any(_stop_time(run) <= end.time < inf for end in run.exits.values()):
        slurm.stop_job(run)
    run.forget_the_unsaid()


def _stop_time(run):
    return run.stop.time if run.stop else inf


def _first_failure(run, ranks):
    """The first of them to fail before the job is stopped from outside, if any does."""
    failed = [rank for rank in ranks if run.exits[rank].code and run.exits[rank].time < _stop_time(run)]
    return min(failed, key=lambda rank: run.exits[rank].time, default=None)


def _alive(run, ranks, time):
    return [rank for rank in ranks if run.exits[rank].time > time]


def _terminate(run, ranks, time):
    """Returns when the last of them is gone."""
    for rank in _alive(run, ranks, time):
        run.end(rank, *((time + GRACE, SIGKILL) if rank in run.frozen else (run.soon(time), SIGTERM)))
    return max(run.exits[rank].time for rank in ranks)


def _torchrun(run, host, will_restart):
    job, ranks = run.job, run.on(host)
    if first := _first_failure(run, ranks):
        noticed = run.soon(run.exits[first].time, 0.1 if job.torch >= (2, 4) else 5)
        failed = [rank for rank in ranks if run.exits[rank].code and run.exits[rank].time <= noticed]
        killed = _alive(run, ranks, noticed)
        over = _close_workers(run, host, noticed) + 0.2
        torchrun.report_failure(run, over, failed[0])
        if will_restart:
            return
        torchrun.summarise(run, over, failed[0], failed[1:] + (killed if job.torch >= (2, 10) else []))
        if job.launcher in SLURM:
            slurm.tasks_ended(run, over + 0.5, host, [host.index], 1)
    elif _alive(run, ranks, _stop_time(run)):
        name = "Signals.SIGTERM" if job.torch >= (2, 3) else "15"
        torchrun.log(run, host, run.stop.time, "WARNING", f"Received {name} death signal, shutting down workers", "elastic.agent.server.api")  # fmt: skip
        over = _close_workers(run, host, run.stop.time + 0.001)
        error = (
            f"torch.distributed.elastic.multiprocessing.api.SignalException: Process {host.launcher_pid} got signal: 15"
        )
        torchrun.crash(run, host, over + 0.1, error)


def _close_workers(run, host, time):
    alive = _alive(run, run.on(host), time)
    for rank in alive:
        torchrun.log(run, host, time, "WARNING", f"Sending process {rank.pid} closing signal SIGTERM")
        if rank in run.frozen:
            message = f"Unable to shutdown process {rank.pid} via 15, forcefully exiting via 9"
            torchrun.log(run, host, time + GRACE, "WARNING", message)
    return max(time, _terminate(run, run.on(host), time))


def _srun(run):
    job = run.job
    if job.kill_on_bad_exit and (first := _first_failure(run, run.ranks)):
        time = run.exits[first].time + 0.3
        run.announce(None, time, f"srun: Terminating StepId={job.id}.0")
        slurm.cancelled(run, time + 0.01, f"STEP {job.id}.0", after_a_failure=True)
        _terminate(run, run.ranks, time + 0.02)
    elif run.stop:
        _terminate(run, run.ranks, run.stop.time)

    def batch(rank):
        return round(run.exits[rank].time, 1), rank.host.index, run.exits[rank].code

    for (_, index, code), same in groupby(
        sorted(filter(lambda rank: run.exits[rank].code, run.ranks), key=batch), batch
    ):
        ranks = list(same)
        time = max(run.exits[rank].time for rank in ranks) + 0.1
        slurm.tasks_ended(run, time, job.hosts[index], [rank.number for rank in ranks], code)


def _mpirun(run):
    first = _first_failure(run, run.ranks)
    if not first:
        if _alive(run, run.ranks, _stop_time(run)):
            _terminate(run, run.ranks, run.stop.time)
        return
    end, rule = run.exits[first], "-" * 74
    if end.code < 0:
        report = f"mpirun noticed that process rank {first.number} with PID {first.pid} on node {first.host.name} exited on signal {-end.code} ({strsignal(Signals(-end.code))})."
    else:
        report = (
            "mpirun detected that one or more processes exited with non-zero status, thus causing\n"
            "the job to be terminated. The first process to do so was:\n\n"
            f"  Process name: [[{run.job.id % 65536},1],{first.number}]\n  Exit code:    {end.code}"
        )
    run.announce(None, _terminate(run, run.ranks, end.time + 1) + 0.1, f"{rule}\n{report}\n{rule}")


def _deepspeed(run, host):
    job, ranks = run.job, run.on(host)

    def log(time, message, level="INFO", place="launch.py:256:main"):
        run.announce(host, time, f"[{stamp(job.clock(host, time))}] [{level}] [{place}] {message}")

    def command(rank):
        return [torchrun.python(job), "-u", job.script, f"--local_rank={rank.local}"]

    mapping = {each.name: [rank.number for rank in run.on(each)] for each in job.hosts}
    log(0, f"WORLD INFO DICT: { {name: list(range(job.gpus)) for name in mapping} }")
    log(0, f"nnodes={len(job.hosts)}, num_local_procs={job.gpus}, node_rank={host.index}")
    log(0, f"global_rank_mapping=defaultdict(<class 'list'>, {mapping})")
    log(0, f"dist_world_size={job.size}")
    first = _first_failure(run, ranks)
    noticed = run.soon(run.exits[first].time, 1) if first else _stop_time(run)
    for rank in ranks:
        log(0, f"process {rank.pid} spawned with command: {command(rank)}")
        if run.exits[rank].code == 0 and run.exits[rank].time < noticed:
            log(run.exits[rank].time + 0.5, f"Process {rank.pid} exits successfully.")
    if not first and not _alive(run, ranks, noticed):
        return
    for rank in ranks:
        log(noticed, f"Killing subprocess {rank.pid}", place="launch.py:319:sigkill_handler")
    over = max(noticed, _terminate(run, ranks, noticed)) + 0.1
    if first:
        code = run.exits[first].code
        log(over, f"{command(ranks[-1])} exits with return code = {code}", "ERROR", "launch.py:325:sigkill_handler")
        run.announce(None, over + 1, f"pdsh@{job.hosts[0].name}: {host.name}: ssh exited with exit code {code % 256}")


def _ray(run):
    driver = f"\x1b[36m(TorchTrainer pid={run.job.hosts[0].launcher_pid})\x1b[0m "
    run.announce(None, 0, f"{driver}Started distributed worker processes: ")
    for rank in run.ranks:
        place = f"world_rank={rank.number}, local_rank={rank.local}, node_rank={rank.host.index}"
        run.announce(None, 0.01, f"{driver}- (ip={rank.host.ip}, pid={rank.pid}) {place}")
    if first := _first_failure(run, run.ranks):
        time = run.exits[first].time + 1
        _terminate(run, run.ranks, time)
        if run.exits[first].code < 0:
            actor = f"\tclass_name: RayTrainWorker\n\tpid: {first.pid}\n\tip: {first.host.ip}"
            run.announce(None, time, f"ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n{actor}")  # fmt: skip
        run.announce(None, time + 0.2, "Training errored after 0 iterations.")
    elif run.stop:
        _terminate(run, run.ranks, run.stop.time)
