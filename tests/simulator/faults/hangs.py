"""Everyone is alive, and nothing moves."""

from dataclasses import replace

from tests.simulator.faults.registry import DATA_PARALLEL, fault
from tests.simulator.faults.waiting import conclude, stall_without, wait
from tests.simulator.job import SLURM, TORCHRUN, torch_since
from tests.simulator.printing import c10d, nccl, slurm, snapshots, trainer
from tests.simulator.printing.python import raise_error
from tests.simulator.program import last_step, settle
from tests.simulator.run import Stop, listed

BUSY_IN = [["next_batch", "read_shard"], ["save_checkpoint", "upload"], ["evaluate", "decode"], ["next_batch", "_try_get_data"]]  # fmt: skip


def _all_heard(run, ranks):
    """Whether each of them is seen to time out."""
    return run.printed("timeout") >= set(ranks) and run.job.layout != "ray-folded"


def _all_dumped(run):
    return sum(name.startswith("traces/") for name in run.files) == run.job.size


def _take_snapshots(run, stall):
    if run.job.evidence == "stacks":
        snapshots.add_stacks(run, stall, run.rng.choice(BUSY_IN))
    if run.job.evidence == "ras":
        snapshots.add_ras_reports(run, stall)


def _proof_of_absence(run, stall, culprits):
    """What, if anything, singles the culprits out."""
    job = run.job
    folded = job.layout == "ray-folded"
    if job.evidence in ("stacks", "ras") or _all_dumped(run):
        return f"the {job.evidence} files show it"
    if job.evidence == "coll" and (job.nccl_files or not folded):
        return "the COLL lines show it"
    if run.printed("desync") and not folded:
        return "the desync report names it"
    if job.tensor == job.pipeline == 1 and run.printed("dump-signal") >= set(culprits) and not folded:
        return "the dump signal's counters show it"
    if _all_heard(run, run.but(*culprits)) and run.states_world_size:
        return "every other rank reports a timeout"
    return None


@fault(weight=12)
def rank_absent(run):
    job, rng = run.job, run.rng
    culprits = rng.sample(run.ranks, 2 if job.size >= 12 and rng.random() < 0.15 else 1)
    if rng.random() < 0.2 and job.evidence != "ras":
        run.frozen.update(culprits)
    stall = stall_without(run, trainer.train(run), culprits, rng.choice([0, 0, -1]))
    wait(run, stall, spread=rng.choice([0.05, 0.05, 0.05, 8]))
    _take_snapshots(run, stall)
    conclude(run, stall)
    run.harmless += ["rank-crashed", "rank-killed"]
    what = f"Alive but stuck, {listed(culprits)} never made the call that the others wait in"
    if proof := _proof_of_absence(run, stall, culprits):
        return run.expect("rank-absent", culprits, f"{what}: {proof}.")
    return run.expect(["watchdog-timeout", "rank-absent"], culprits, f"{what}, but others are silent too.", shown=False)


@fault(weight=4, evidence=["stacks", "coll", "none"], pipeline=[1], timeout=[1800])
def silent_hang(run):
    """Someone cancels the job, or copies its logs, before any timeout."""
    job, culprit = run.job, run.rng.choice(run.ranks)
    stall = stall_without(run, trainer.train(run), [culprit])
    wait(run, stall)
    _take_snapshots(run, stall)
    run.stop = Stop(stall.time + 1500)
    if job.launcher not in SLURM and run.rng.random() < 0.5:
        run.stop = None
        for rank in run.ranks:
            run.end(rank, stall.time + 1500, None)
    conclude(run)
    unexplained = ["inconclusive", "job-cancelled"] if run.stop else ["inconclusive"]
    if not (proof := _proof_of_absence(run, stall, [culprit])):
        return run.expect(unexplained, [culprit], "Progress stops, and nothing shows why.", shown=False)
    why = f"No error is printed, but {listed([culprit])} is stuck: {proof}."
    silence_is_timed = run.stop and job.launcher not in ("mpirun", "ray") and job.trainer in trainer.TIMESTAMPED
    if job.evidence == "coll" and not silence_is_timed:
        why += " Nothing shows for how long, and a running job can be a few calls apart too."
        return run.expect(["rank-absent", *unexplained], [culprit], why, shown=False)
    return run.expect("rank-absent", [culprit], why)


@fault(weight=2, torch=torch_since(2, 7), evidence=["ras"], gpus=[4, 8], tensor=[2, 4], pipeline=[1], nodes=[2, 3])
def hang_seen_by_ras(run):
    """Only RAS shows it, and there ranks count within each communicator."""
    culprit = run.rng.choice(run.ranks)
    stall = stall_without(run, trainer.train(run), [culprit])
    snapshots.add_ras_reports(run, stall)
    for rank in run.ranks:
        run.end(rank, stall.time + 100, None)
    conclude(run)
    why = f"In its tensor-parallel group, {listed([culprit])} has launched fewer calls than its peers."
    is_numbered = run.job.nccl_debug == "INFO" or "ncclras-1.json" in run.files
    return run.expect("rank-absent", [culprit], why, shown=is_numbered)


@fault(torch=torch_since(2, 7), nccl_debug=["INFO"], launcher=SLURM, evidence=["none"], **DATA_PARALLEL)
def absent_from_init(run):
    culprit = run.rng.choice(run.ranks[1:])
    trainer.meet(run)
    for rank in run.but(culprit):
        nccl.init_line(run, rank, run.soon(trainer.CONNECTED), run.job.world, "START")
    run.lines = [line for line in run.lines if line.rank != culprit or line.stream != "nccl"]
    run.stop = Stop(2700)
    conclude(run)
    why = f"Everyone but {listed([culprit])} prints Init START, which this NCCL prints before the ranks meet."
    return run.expect("rank-absent", [culprit], why)


def _hang_in(run, programs):
    stall = settle(trainer.train(run), programs)
    wait(run, stall)
    conclude(run, stall)


def _expect_mismatch(run, culprit, why):
    if _all_heard(run, run.ranks) or _all_dumped(run):
        return run.expect("collective-mismatch", [culprit], why)
    return run.expect(["collective-mismatch", "watchdog-timeout"], [culprit], why, shown=False)


@fault(weight=6, torch=torch_since(2, 1), pipeline=[1], tensor=[1, 1, 1])
def different_collective(run):
    job, culprit = run.job, run.rng.choice(run.ranks)
    programs = last_step(job)
    position = run.rng.choice([0, -1])
    call = programs[culprit.number][position]
    change = run.rng.choice([{"op": "BROADCAST", "numel": 1}, {"op": "_ALLGATHER_BASE"}, {"numel": call.numel + 1024}])
    programs[culprit.number][position] = replace(call, site="evaluate", **change)
    _hang_in(run, programs)
    why = f"At number {call.seq}, {listed([culprit])} runs another operation or size than the rest of its group."
    return _expect_mismatch(run, culprit, why)


@fault(weight=2, torch=torch_since(2, 4), gpus=[4, 8], nodes=[2, 3], tensor=[4], pipeline=[1], evidence=["none", "recorder"])  # fmt: skip
def different_size_in_subgroup(run):
    culprit, programs = run.rng.choice(run.ranks), last_step(run.job)
    call = programs[culprit.number][0]
    programs[culprit.number][0] = replace(call, numel=call.numel // 2)
    _hang_in(run, programs)
    why = f"In tensor-parallel group {call.group.guid}, {listed([culprit])} reduces half as many elements as its peers; the data-parallel groups wait for them."
    return _expect_mismatch(run, culprit, why)


@fault(torch=torch_since(2, 4), evidence=["recorder"], launcher=TORCHRUN, **DATA_PARALLEL)
def different_dtype(run):
    culprit, programs = run.rng.choice(run.ranks), last_step(run.job)
    programs[culprit.number][0] = replace(programs[culprit.number][0], dtype="BFloat16")
    _hang_in(run, programs)
    why = f"The watchdog lines all agree; only the dumps show that {listed([culprit])} reduces BFloat16, not Float."
    if _all_dumped(run):
        return run.expect("collective-mismatch", [culprit], why)
    return run.expect(["collective-mismatch", "transport-stall"], [culprit], why, shown=False)


@fault(weight=2, evidence=["none"], launcher=[*TORCHRUN, "srun", "mpirun", "deepspeed"], **DATA_PARALLEL)
def fingerprint_mismatch(run):
    job, culprit = run.job, run.rng.choice(run.ranks)
    time, usual = trainer.train(run), last_step(job)[0][0]
    odd = replace(usual, **run.rng.choice([{"op": "BROADCAST"}, {"numel": 4096}, {"dtype": "Half"}]))
    for rank in run.ranks:
        peer, own, other = (run.but(culprit)[0], odd, usual) if rank == culprit else (culprit, usual, odd)
        error = (
            f"RuntimeError: Detected mismatch between collectives on ranks. Rank {rank.number} is running collective: "
            f"{c10d.fingerprint(job, own)}, but Rank {peer.number} is running collective: {c10d.fingerprint(job, other)}."
        )
        raise_error(run, rank, run.soon(time), ["train", "sync_gradients", "all_reduce"], error)
    conclude(run)
    return run.expect("collective-mismatch", [culprit], f"Every fingerprint but that of {listed([culprit])} agrees.")


@fault(torch=torch_since(2, 4), nodes=[2, 3], tensor=[2], pipeline=[1], evidence=["recorder"], launcher=TORCHRUN)
def groups_deadlock(run):
    culprit, programs = run.rng.choice(run.ranks), last_step(run.job)
    programs[culprit.number] = programs[culprit.number][-1:]
    _hang_in(run, programs)
    why = f"Having skipped the step, {listed([culprit])} waits in the default group for ranks that wait for it in its subgroups."
    return run.expect("collective-mismatch", [culprit], why, shown=False)


@fault(weight=3, torch=torch_since(2, 1), **DATA_PARALLEL)
def transport_stall(run):
    stall = settle(trainer.train(run), last_step(run.job), broken=lambda call: True)
    wait(run, stall)
    _take_snapshots(run, stall)
    conclude(run, stall)
    why = "Every rank entered the same all-reduce, and none completed it."
    if (_all_heard(run, run.ranks) and run.states_world_size) or _all_dumped(run):
        return run.expect("transport-stall", [], why)
    return run.expect(["transport-stall", "watchdog-timeout"], [], why)


@fault(weight=2, trainer=["every-rank"], evidence=["none"], launcher=[*TORCHRUN, "srun", "mpirun", "deepspeed"], **DATA_PARALLEL)  # fmt: skip
def finished_early(run):
    job = run.job
    culprits = run.ranks[-run.rng.choice([1, 1, 2] if job.size > 4 else [1]) :]
    time = trainer.train(run, total=job.steps + 1)
    for rank in culprits:
        run.say(rank, run.soon(time), f"[rank {rank.number}] training finished", "stdout")
        run.end(rank, run.soon(time + 2), 0)
    stall = stall_without(run, time, culprits)
    wait(run, stall)
    conclude(run, stall)
    why = f"With one batch fewer, {listed(culprits)} finished and left while the others began another step."
    return run.expect("rank-finished-early", culprits, why)


@fault(launcher=SLURM, trainer=["rank-zero", "megatron"], evidence=["none"], timeout=[7200 * 4])
def hung_until_time_limit(run):
    time = trainer.train(run)
    run.stop = Stop(time + 5 * 3600, " DUE TO TIME LIMIT")
    slurm.add_sacct(run, run.stop.time, "TIMEOUT")
    conclude(run)
    return run.expect(
        "inconclusive", [], "The last step came five hours before the time limit, which is not the cause."
    )
