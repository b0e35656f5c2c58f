"""Lines that look like a cause, or like a finish, and are not."""

import pytest

from tests.support.jobs import (
    OOM,
    START,
    all_but,
    dump_signal,
    lines,
    report_of,
    roll_call,
    steps,
    timeout,
    timeouts,
    traceback,
    verdict_of,
)

FINISHED = "2026-03-14 08:56:00,000 INFO Training finished"
RANK_5_ABSENT = [*timeouts(all_but(5)), dump_signal(5, 49)]
LOGGER = "[rank1]:W0314 08:50:30.123000 7 torch/_dynamo/convert_frame.py:1] "
AGENT = "W0314 09:11:00.1 9 torch/distributed/elastic/multiprocessing/api.py:8] "
GLOO_TIMEOUT = (
    "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 9000ms for recv operation to complete"
)


def kernel(message, at="08:55:10"):
    return f"Mar 14 {at} node-a kernel: {message}"


def xid(code, detail="details", bus="3a"):
    return kernel(f"NVRM: Xid (PCI:0000:{bus}:00): {code}, pid='<unknown>', name=<unknown>, {detail}")


@pytest.mark.parametrize(
    "noise",
    [
        [LOGGER + line for line in traceback("RuntimeError: no C compiler", function="compile")[3:]],
        [LOGGER + "No valid triton configs. OutOfMemoryError: out of resource"],
        ["AttributeError: 'Factory' object has no attribute 'Prototype'"],
        ["failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected"],
        ["Ignored error while caching: [Errno 30] Read-only file system: '/cache'"],
    ],
)
@pytest.mark.parametrize(("end", "verdict"), [([FINISHED], ("healthy", [])), (RANK_5_ABSENT, ("rank-absent", [5]))])
def test_complaints_at_start_up_change_no_verdict(noise, end, verdict):
    assert verdict_of(lines(noise, roll_call(range(8)), steps(), end)) == verdict


@pytest.mark.parametrize(
    "afterwards",
    [
        ["run.sh: line 9: 1916 Killed                  nvidia-smi dmon"],
        ["slurmstepd: error: *** STEP 77.0 ON node-a CANCELLED AT 2026-03-14T08:56:02 ***"],
        [line.replace("<module>", "_run_finalizers") for line in traceback("OSError: [Errno 16] Busy: '.nfs01'")],
        ["77|train|COMPLETED|0:0|", "77.0|monitor|CANCELLED|0:15|", "77.1|python|COMPLETED|0:0|"],
    ],
)
def test_clearing_up_does_not_spoil_a_finish(afterwards):
    assert verdict_of(lines(START, FINISHED, afterwards)) == ("healthy", [])


def test_a_timeout_that_was_retried_does_not_spoil_a_finish():
    retried = f"2026-03-14 08:52:30,000 WARNING probe failed: {GLOO_TIMEOUT}"
    assert verdict_of(lines(steps(1, 2), retried, steps(3, 5), FINISHED)) == ("healthy", [])


def test_a_metric_that_is_nan_beside_a_finite_loss_is_no_cause():
    log = lines([f"{step} best_loss=nan" for step in steps()], FINISHED)
    assert verdict_of(log) == ("healthy", [])
    assert "loss-nan" not in [finding.id for finding in report_of(log).findings]


@pytest.mark.parametrize(
    "log",
    [
        ["Done", *roll_call(range(8))],
        ["# Avg bus bandwidth    : 180.2", *roll_call(range(8))],
        ["step 10/900 loss 2.5", "Training time: 93.2s"],
        ["step 10/900 loss 2.5", "eval step 5/5 loss 2.1"],
        ["Epoch 1/3", "step 99/100 loss 2.5", "step 100/100 loss 2.5"],
        [*steps(), "Training finished for fold 1"],
    ],
)
def test_the_end_of_a_part_is_not_the_end_of_the_job(log):
    assert verdict_of(lines(log)) == ("inconclusive", [])


@pytest.mark.parametrize(
    "reports",
    [
        [f"seen {count} tokens" for count in range(40)],
        ["Starting epoch 1/9", " 17%|  | 157/900 [9:08:51<43:19:00, 209.9s/it]"],
    ],
)
def test_progress_without_times_is_no_silence(reports):
    limit = "slurmstepd: error: *** JOB 7 ON node-a CANCELLED AT 2026-03-14T18:00:00 DUE TO TIME LIMIT ***"
    assert verdict_of(lines(roll_call(range(8)), reports, limit)) == ("time-limit", [])


@pytest.mark.parametrize("message", [xid(94), kernel("Out of memory: Killed process 5555 (python) total-vm:9kB")])
def test_a_kernel_line_does_not_override_an_unrelated_exception(message):
    files = {"job.log": lines(START, traceback("KeyError: 'x'", 1)), "dmesg.txt": lines(message)}
    assert verdict_of(files) == ("rank-exception", [1])


def test_a_nonfatal_xid_is_no_hardware_fault():
    files = {"job.log": lines(START, RANK_5_ABSENT), "dmesg.txt": lines(xid(145, "RLW Nonfatal Link 00"))}
    assert verdict_of(files) == ("rank-absent", [5])


def test_the_far_ends_of_a_failed_gpus_links_are_not_blamed():
    inits = [
        f"node-a:10{rank}:1 [{rank}] NCCL INFO comm 0x5{rank} rank {rank} nranks 2 cudaDev {rank} busId {rank + 1}a000 - Init COMPLETE"
        for rank in range(2)
    ]
    files = {"job.log": lines(inits, steps(), timeout(0)), "dmesg.txt": lines(xid(79, bus="2a"), xid(74, bus="1a"))}
    assert verdict_of(files) == ("gpu-hardware-fault", [1])


@pytest.mark.parametrize(
    "awakening",
    [
        timeout(5, at="314 09:25:00"),
        traceback(
            "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error", 5
        ),
    ],
)
def test_a_rank_that_arrives_after_its_peers_gave_up_is_still_the_culprit(awakening):
    assert verdict_of(lines(START, RANK_5_ABSENT, awakening)) == ("rank-absent", [5])


def test_what_a_rank_raises_on_being_stopped_is_debris():
    stopped = ["rank=5 world_size=8 pid=105", AGENT + "Sending process 105 closing signal SIGTERM"]
    log = lines(START, stopped[0], RANK_5_ABSENT, stopped[1], traceback("BrokenPipeError: [Errno 32] Broken pipe", 5))
    assert verdict_of(log) == ("rank-absent", [5])


def test_a_desync_report_counts_within_its_own_group():
    report = "\t   - [2] finished collective #49, but didn't join collective #50 (count from 1)"
    waits = [[*timeout(rank, group="2(tp)", group_rank=rank - 4), report] for rank in (4, 5, 7)]
    assert verdict_of(lines(START, *waits)) == ("rank-absent", [6])


def test_senders_that_run_ahead_of_a_gather_are_no_mismatch():
    log = lines(START, timeout(0, operation="GATHER"), timeouts(all_but(0, 5, 6), sequence=51))
    assert report_of(log).verdict.cause != "collective-mismatch"


def test_a_node_whose_log_was_not_sent_is_not_blamed():
    log = lines(roll_call(range(4)), *(traceback(GLOO_TIMEOUT, rank) for rank in range(4)))
    assert verdict_of(log) == ("watchdog-timeout", [])


def test_a_fault_on_every_rank_in_view_blames_none_of_them():
    log = lines(roll_call(range(4), size=16), *(traceback(OOM, rank) for rank in range(4)))
    assert verdict_of(log) == ("cuda-oom", [])


def test_a_second_run_in_the_same_log_is_judged_on_its_own():
    first = [
        *roll_call(range(8), at="08:40:00"),
        *traceback(OOM, 2),
        "srun: error: node-a: task 2: Exited with exit code 1",
    ]
    report = report_of(lines(first, roll_call(range(4), size=4), steps(), FINISHED))
    assert (report.verdict.cause, report.world_size, len(report.attempts)) == ("healthy", 4, 2)


def test_a_requeue_is_seen_across_out_and_err():
    files = {
        "job.out": lines(roll_call(range(8), at="08:30:00"), roll_call(range(8)), steps(), traceback(OOM, 2)),
        "job.err": "slurmstepd: error: *** JOB 7 ON node-a CANCELLED AT 2026-03-14T08:40:00 DUE TO PREEMPTION ***\n",
    }
    assert verdict_of(files) == ("cuda-oom", [2])


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (["***** train metrics *****", "  epoch      =      3.0", "  train_loss =   4.3224"], "healthy"),
        (["wandb: Run summary:", "wandb:  train/global_step 30", "wandb:         train/loss 4.3"], "healthy"),
        (["Best epoch: 4", "Best val loss: 0.31"], "healthy"),
        (["loss = 4.3", "loss = 4.2"], "inconclusive"),
    ],
)
def test_a_summary_after_the_finish_is_no_new_work(after, cause):
    assert verdict_of(lines(steps(), FINISHED, after)) == (cause, [])
