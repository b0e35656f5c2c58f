"""A timeout in any library is a wait, and a hang detector's kill is its own work."""

import re

import pytest

from parsers import parse
from parsers.producers import all_patterns
from parsers.producers.backends import deepep, hccl, xccl
from tests.support.backends import (
    NO_BLOCK,
    NOTIFY,
    ON_THE_GPU,
    SCHEDULER,
    XLA_STUCK,
    all_but_one,
    decoding,
    horovod_stall,
    ray_report,
    sglang_exception,
    sglang_watchdog,
    vllm,
    vllm_gave_up,
)
from tests.support.hangs import BARRIER, C10D, LIB, RANKS, STD, raised, start
from tests.support.jobs import OOM, lines, report_of, steps, verdict_of

DISPATCH = [f"{LIB}deep_ep/buffer.py:dispatch"]
TIMEOUTS = {
    deepep: (DISPATCH, "RuntimeError: DeepEP error: timeout (dispatch CPU)"),
    hccl: ([f"{LIB}torch_npu/npu/utils.py:synchronize"], NOTIFY.format("unknown", 9).partition(" Reason")[0]),
    xccl: (BARRIER, "RuntimeError: Work ran time out after 600012 milliseconds."),
}
FINISHED = "2026-03-14 09:30:00,000 INFO Training finished"


def advice(report):
    return " ".join(remedy for finding in report.findings for remedy in finding.remedies)


def blamed(report):
    return report.verdict.culprit_ranks or report.verdict.suspect_ranks


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "taken out"])
@pytest.mark.parametrize("producer", TIMEOUTS, ids=lambda module: module.__name__.rpartition(".")[2])
def test_those_that_time_out_are_victims_even_without_their_librarys_producer(producer, is_listed, monkeypatch):
    patterns = [pattern for pattern in all_patterns() if is_listed or pattern not in producer.PATTERNS]
    monkeypatch.setattr(parse, "all_patterns", lambda: patterns)
    report = report_of(all_but_one(*TIMEOUTS[producer]))
    assert report.verdict.cause in ("rank-absent", "watchdog-timeout")
    assert blamed(report) == [2]


def test_a_library_that_nobody_listed_is_known_by_its_shape():
    report = report_of(all_but_one([f"{LIB}meshlink/ops.py:exchange"], "meshlink.Late: gave up waiting for peers, timeout 90 s"))  # fmt: skip
    assert report.verdict.cause in ("rank-absent", "watchdog-timeout")
    assert blamed(report) == [2]


@pytest.mark.parametrize(
    "log",
    [
        all_but_one([f"{LIB}urllib3/connectionpool.py:urlopen"], "TimeoutError: timed out waiting for the server"),
        lines(start(), raised(1, ["/w/reward.py:score"], "TimeoutError: timed out waiting for the sandbox")),
    ],
    ids=["a request", "one rank alone"],
)
def test_a_timeout_on_something_other_than_peers_is_a_ranks_own_failure(log):
    assert verdict_of(log)[0] == "rank-exception"


def test_a_real_error_outweighs_the_timeouts_of_any_library():
    log = all_but_one(*TIMEOUTS[deepep]) + lines(raised(2, [], OOM))
    assert verdict_of(log) == ("cuda-oom", [2])


def test_hccl_names_the_awaited_rank_and_gets_no_advice_for_nccl():
    report = report_of(lines(start(), *(raised(r, TIMEOUTS[hccl][0], NOTIFY.format(1, r)) for r in (0, 2, 3))))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [1])
    assert "NCCL_" not in advice(report)


@pytest.mark.parametrize("log", [sglang_watchdog(), vllm_gave_up()], ids=["SGLang", "vLLM"])
def test_an_engine_that_gives_up_on_its_workers_blames_none_and_has_no_step(log):
    verdict = report_of(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.step) == ("engine-worker-stalled", [], None)


def test_the_stacks_that_sglang_dumps_name_the_worker_that_stands_apart():
    reading = [f"{STD}ssl.py:read", *SCHEDULER]
    assert blamed(report_of(sglang_watchdog([ON_THE_GPU, ON_THE_GPU, ON_THE_GPU, reading]))) == [3]


def test_a_traceback_belongs_to_the_worker_that_its_first_line_names():
    assert verdict_of(lines(decoding(), sglang_exception(1, SCHEDULER, OOM))) == ("cuda-oom", [1])


def test_an_exception_that_reaches_a_workers_main_function_ends_its_work():
    main = [f"{LIB}sglang/srt/managers/scheduler.py:run_scheduler_process"]
    raising = [line for line in sglang_exception(1, main, "ValueError: not accepted") if "/w/train.py" not in line]
    assert verdict_of(lines(decoding(), raising)) == ("rank-exception", [1])


def test_a_detectors_abort_is_no_crash_and_its_stacks_count():
    def aborted(rank):
        call = '"/w/reward.py", line 41 in ask' if rank == 3 else f'"{C10D}", line 9 in all_reduce'
        return lines(
            f"rank={rank} world_size=4",
            [
                "Fatal Python error: Aborted",
                "",
                "Current thread 0x00007f50 (most recent call first):",
                f"  File {call}",
            ],
            f'  File "/w/train.py", line {70 + (rank == 3)} in <module>',
        )

    alarm = "2026-03-14 09:00:00,100 [WARNING] [Cycle 0] Section 'step' has been open for 301.20 seconds.\n"
    assert verdict_of({f"rank{rank}.log": aborted(rank) for rank in RANKS} | {"ft.log": alarm}) == ("rank-absent", [3])


def test_tensorrt_llms_stacks_name_the_rank_that_stands_apart():
    def detected(rank):
        texts = ["Hang detected after 300 seconds.", "Thread 1403 stack trace:"]
        call = (
            "torch/serialization.py:load" if rank == 1 else "tensorrt_llm/_torch/distributed/communicator.py:broadcast"
        )
        frames = raised(None, [LIB + call, f"{LIB}tensorrt_llm/_torch/pyexecutor/py_executor.py:_executor_loop"])[3:-1]
        return [*(f"[03/14/2026-09:05:00] [TRT-LLM] [RANK {rank}] [E] {text}" for text in texts), *frames]

    assert blamed(report_of(lines(*map(detected, RANKS)))) == [1]


@pytest.mark.parametrize(
    "log",
    [
        lines(vllm(NO_BLOCK), vllm("init engine (profile, create kv cache, warmup model) took 171.2 seconds", at="09:02:00")),
        lines(start(), XLA_STUCK, "E0314 09:10:20.1 88 rendezvous.cc:108] Thread is unstuck! Warning above was a false-positive."),
        lines(start(), horovod_stall(1), steps(6, 9, "[rank0]:", day="2026-03-14 09:1"), FINISHED),
    ],
    ids=["vLLM", "XLA", "Horovod"],
)  # fmt: skip
def test_an_alarm_that_the_job_got_over_is_no_failure(log):
    assert verdict_of(log) in (("healthy", []), ("inconclusive", []))


def test_horovod_names_the_missing_rank_and_its_own_last_line_says_why():
    said = [*(f"[1,{rank}]<stdout>:epoch 4 trained" for rank in RANKS), "[1,0]<stdout>:validating"]
    verdict = report_of(lines(said, horovod_stall(0), horovod_stall(0))).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.phase) == ("rank-absent", [0], "evaluating")


def test_ray_train_names_the_missing_rank():
    assert verdict_of(lines(start(), ray_report([3]))) == ("rank-absent", [3])


def test_the_kill_that_follows_a_missed_heartbeat_is_no_lack_of_memory():
    report = report_of(
        lines(
            start(),
            "[2026-03-14 09:00:00,208] [WARNING] [RankMonitorServer:2] Did not get subsequent heartbeat. Waited 184.50 seconds.",
            "[2026-03-14 09:00:04,730] torch.distributed.elastic.multiprocessing.api: [ERROR] failed (exitcode: -9) local_rank: 2 (pid: 702) of binary: python",
        )
    )
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("watchdog-timeout", [])
    assert not re.search("memory|OOM", advice(report))
