"""Hangs in which nobody times out, and what ends them is not their cause."""

import pytest

from tests.support.hangs import (
    BACKWARD,
    BARRIER,
    C10D,
    INTERRUPT,
    LIB,
    RANKS,
    connected,
    dump,
    limit,
    raised,
    said,
    start,
)
from tests.support.jobs import dump_signal, lines, report_of, steps, timeout, verdict_of

BATON = [f"{LIB}torch/utils/file_baton.py:wait"]
CONSTRUCTOR = [f"{LIB}torch/cuda/__init__.py:synchronize", f"{LIB}torch/nn/parallel/distributed.py:__init__"]
ROOT = "Using /h/ext as PyTorch extensions root..."
GUESS = "[rank1]:[W314 08:51:00.1 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0 Rank 1]  using GPU 1 to perform barrier as devices used by this process are currently unknown."


def interrupts(stacks):
    return [line for rank, frames in enumerate(stacks) for line in raised(rank, frames, "KeyboardInterrupt")]


def judged(logs):
    verdict = report_of(logs).verdict
    return verdict.cause, verdict.confidence


def test_without_a_stack_or_a_silence_the_first_collective_is_only_a_lead():
    assert judged(lines(connected())) == ("first-collective-stall", "low")
    assert judged(lines("2026-03-14 08:50:00 start", connected(), limit())) == ("first-collective-stall", "medium")
    assert judged(lines(connected(), interrupts([CONSTRUCTOR] * 2))) == ("first-collective-stall", "medium")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([*connected(), "the loader is open"], "inconclusive"),
        (list(connected())[:3], "inconclusive"),
        ([*connected(), *interrupts([BACKWARD] * 2)], "job-cancelled"),
        ([*connected(), *steps(), *interrupts([BARRIER] * 2)], "job-cancelled"),
    ],
)
def test_a_job_that_got_further_or_not_so_far_is_in_no_first_collective(log, cause):
    assert verdict_of(lines(log)) == (cause, [])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([ROOT, *interrupts([BATON] * 4)], "build-lock-stale"),
        ([ROOT, "Building extension module a...", "Loading extension module a...", ROOT, limit()], "build-lock-stale"),
        ([ROOT, "Building extension module a...", *interrupts([BATON] * 3)], "job-cancelled"),
        ([ROOT, *interrupts([BATON] * 3 + [[f"{LIB}torch/utils/cpp_extension.py:_run_ninja_build"]])], "job-cancelled"),
        ([ROOT, "the optimizer is ready"], "inconclusive"),
    ],
)
def test_a_build_lock_is_stale_only_if_nobody_builds_and_nothing_follows(log, cause):
    assert verdict_of(lines(start(False), log)) == (cause, [])


def test_a_ctrl_c_before_any_step_shows_who_was_awaited():
    stacks = [BARRIER, BARRIER, [f"{LIB}filelock/_api.py:acquire"], BARRIER]
    verdict = report_of(lines(start(False), INTERRUPT, interrupts(stacks))).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("rank-absent", [2])


def test_only_work_clears_a_guessed_barrier():
    later = ["building the model", "wrapping it", "opening the data"]
    assert verdict_of(lines(GUESS, later))[0] == "barrier-device-unknown"
    assert verdict_of(lines(GUESS, later, timeout(1, sequence=2)))[0] == "barrier-device-unknown"
    assert verdict_of(lines(GUESS, later, timeout(1, sequence=40)))[0] == "watchdog-timeout"
    assert verdict_of(lines(GUESS, later, steps()))[0] == "inconclusive"


@pytest.mark.parametrize(
    ("elapsed", "expected"),
    [("24:51", ("inconclusive", "low")), ("3:09:20", ("time-limit", "high")), ("2:40:00", ("time-limit", "medium"))],
)
def test_a_bars_elapsed_time_is_added_to_the_last_stamp(elapsed, expected):
    bars = ["Training:  1%|  | 7/900 [00:07<99:00, 1.0s/it]", f"Training: 50%|  | 450/900 [{elapsed}<99:00, 1.0s/it]"]
    assert judged(lines(start(False), bars, limit())) == expected


@pytest.mark.parametrize(("second", "cause"), [("192.168.7.2", "network-unreachable"), ("10.0.9.2", "inconclusive")])
def test_hosts_that_chose_other_networks_cannot_connect(second, cause):
    chosen = (
        f"{host}:7:7 [0] NCCL INFO Bootstrap : Using eno1:{ip}<0>" for host, ip in (("a", "10.0.0.1"), ("b", second))
    )
    assert verdict_of(lines(chosen))[0] == cause


def test_rank_0_alone_in_a_save_is_the_one_that_strayed():
    saving = [f"{C10D}:all_gather", f"{LIB}transformers/trainer.py:save_model"]
    stacks = {f"stack.rank{rank}.txt": dump(rank, [f"/w/train.py:idle{rank}"] if rank else saving) for rank in RANKS}
    assert verdict_of({"job.log": lines(start(), timeout(0))} | stacks) == ("collective-mismatch", [0])


def test_so_is_rank_0_alone_in_a_gather_after_it_began_to_save():
    log = lines(start(), said(0, "Saving the model to /c/final"), timeout(0, operation="_ALLGATHER_BASE"))
    assert verdict_of(log + lines(dump_signal(rank, 49) for rank in (1, 2, 3))) == ("collective-mismatch", [0])


def test_vllm_says_that_it_has_reached_its_first_collective():
    log = [
        f"{who}INFO 01-19 10:03:22 pynccl.py:69] vLLM is using nccl==2.21.5"
        for who in ("", "(VllmWorkerProcess pid=7) ")
    ]
    assert judged(lines(log)) == ("first-collective-stall", "low")
    assert judged(lines(log, "INFO 01-19 10:03:24 model_runner.py:1094] Starting to load model"))[0] == "inconclusive"
