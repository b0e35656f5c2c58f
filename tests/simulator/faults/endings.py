"""Jobs that finish, restart, diverge, or are ended from outside."""

from tests.simulator.faults.registry import DATA_PARALLEL, MULTI_NODE, fault
from tests.simulator.faults.waiting import conclude, stall_without, wait
from tests.simulator.job import SLURM, TORCHRUN, torch_since
from tests.simulator.launchers import supervise
from tests.simulator.printing import c10d, nccl, slurm, trainer
from tests.simulator.printing.python import dist_error, raise_error
from tests.simulator.run import Stop, listed

PLAIN = {"evidence": ["none"]}
RESTARTING = {"launcher": ["torchrun"], "nodes": [1], "torch": torch_since(2, 3), **PLAIN, **DATA_PARALLEL}
NOTED = {"nccl_debug": ["INFO"], "launcher": [*TORCHRUN, "srun", "mpirun"], **PLAIN, **MULTI_NODE}


@fault(weight=5, decoys=[1, 2, 4], **PLAIN)
def healthy(run):
    trainer.finish(run)
    if run.job.launcher in SLURM and run.job.id % 2:  # The batch script left a monitor running as another step.
        slurm.cancelled(run, max(exit.time for exit in run.exits.values()) + 2, f"STEP {run.job.id}.1")
    conclude(run)
    expectation = run.expect("healthy", [], "Training reaches its last step and says so, and no process fails.")
    expectation.not_notes = ["socket-fallback", "hosts-differ", "recovered-by-restart"]
    return expectation


@fault(network=["IB"], **NOTED)
def falls_back_to_sockets(run):
    job = run.job
    trainer.finish(run, odd_hosts=dict.fromkeys(job.hosts, ("Socket", job.nccl)))
    for host in job.hosts:
        text = "libibverbs: Warning: no userspace device-specific driver found for /sys/class/infiniband_verbs/uverbs0"
        run.say(run.on(host)[0], trainer.JOINED + 0.9, text)
    for rank in run.ranks:
        nccl.info(run, rank, trainer.JOINED + 0.95, "NCCL_IB_HCA set to mlx5_0,mlx5_1")
    conclude(run)
    why = "The job finishes, but on sockets, although its hosts have InfiniBand devices and NCCL_IB_HCA names them."
    return run.expect("healthy", [], why, findings=["socket-fallback"])


@fault(**NOTED)
def settings_differ(run):
    odd = run.rng.choice(run.job.hosts)
    trainer.finish(run)
    for rank in run.ranks:
        value = 14 if rank.host == odd else 22
        nccl.info(run, rank, trainer.CONNECTED, f"NCCL_IB_TIMEOUT set by environment to {value}.")
    conclude(run)
    return run.expect(
        "healthy", [], f"The job finishes; {odd.name} has its own NCCL_IB_TIMEOUT.", findings=["hosts-differ"]
    )


def _stop_while_training(run, reason):
    run.stop = Stop(trainer.train(run) + run.step_time / 2, reason)
    if run.job.launcher in SLURM and run.rng.random() < 0.5:
        slurm.add_sacct(run, run.stop.time, slurm.STATES[reason])
    conclude(run)


@fault(weight=2, launcher=SLURM, **PLAIN)
def time_limit(run):
    _stop_while_training(run, " DUE TO TIME LIMIT")
    return run.expect("time-limit", [], "Slurm ends the job at its time limit, while steps are still being reported.")


@fault(weight=2, launcher=[*TORCHRUN, "srun"], **PLAIN)
def cancelled(run):
    _stop_while_training(run, run.rng.choice(["", " DUE TO PREEMPTION"]))
    return run.expect("job-cancelled", [], "The job is signalled from outside, while steps are still being reported.")


@fault(weight=2, trainer=["rank-zero", "every-rank", "lightning", "bar"], **PLAIN)
def loss_goes_nan(run):
    time = trainer.train(run, nan_from=run.job.steps // 2)
    raises = run.rng.random() < 0.5
    for rank in run.ranks if raises else []:
        raise_error(run, rank, run.soon(time), ["train", "check_loss"], "FloatingPointError: loss is NaN, stopping")
    conclude(run)
    if raises:
        why = "The loss turns NaN half-way and stays so, until every rank raises on it."
        return run.expect("rank-exception", [], why, findings=["loss-nan"])
    return run.expect("loss-nan", [], "The loss turns NaN half-way and stays so to the end of the log.")


@fault(weight=2, torch=torch_since(2, 5), launcher=[*TORCHRUN, "srun"], **PLAIN)
def hang_at_exit(run):
    job = run.job
    time = trainer.train(run, total=job.steps) + 1
    trainer.announce_the_end(run, time)
    if job.launcher in SLURM and job.trainer in trainer.TIMESTAMPED and run.rng.random() < 0.5:
        run.stop, ending = (
            Stop(time + 3 * 3600, " DUE TO TIME LIMIT"),
            "the job idles for three hours, until its time limit",
        )
    else:
        ending = "every watchdog gets stuck in the teardown"
        for rank in run.ranks:
            c10d.watchdog_stuck(run, rank, run.soon(time + 1))
    conclude(run)
    return run.expect("exit-hang", [], f"Training finishes, and then {ending}.")


def _fail_and_restart(run):
    culprit, time = run.rng.choice(run.ranks), trainer.train(run) + 0.2
    raise_error(run, culprit, time, ["train", "next_batch"], "ValueError: shard 0412 has a bad checksum")
    wait(run, stall_without(run, time, [culprit]))
    supervise(run, will_restart=True)
    run.harmless = []
    run.spawn(time + 10)
    return culprit


@fault(**RESTARTING)
def recovers_by_restart(run):
    culprit = _fail_and_restart(run)
    trainer.finish(run)
    conclude(run)
    why = (
        f"The first attempt ends with a ValueError on {listed([culprit])}; torchrun restarts, and the second finishes."
    )
    return run.expect("healthy", [], why, findings=["recovered-by-restart"])


@fault(**RESTARTING | {"decoys": [0], "torch": [(2, 3), (2, 4), (2, 5), (2, 6)]})
def restart_reads_stale_address(run):
    job, culprit = run.job, _fail_and_restart(run)
    trainer.meet(run)
    text = f"socketStartConnect: Connect to {job.hosts[0].ip}<45127> failed : Connection refused"
    for rank in run.ranks[1:]:
        time = run.soon(run.began + trainer.CONNECTED)
        nccl.warn(run, rank, time, "misc/socket.cc:484", text)
        error = f"{dist_error(job, 'Backend')}: {nccl.error(job, 'remote', text, raised=True)}"
        raise_error(run, rank, time + 0.01, ["wrap_model", "_verify_param_shape_across_processes"], error)
    conclude(run)
    why = f"A ValueError on {listed([culprit])} ends the first attempt. In the second, ranks read the first one's NCCL id from the store and are refused at its address."
    return run.expect("rank-exception", [culprit], why, findings=["stale-store"])
