"""Nothing is dropped in silence, nobody is blamed for what the job got over, and what a report says is so."""

from random import Random

import pytest

from parsers.scan import folding
from tests.support.jobs import (
    GLOO_TIMEOUT,
    OOM,
    START,
    all_but,
    lines,
    report_of,
    sample_files,
    steps,
    timeouts,
    traceback,
    verdict_of,
)

TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-14T{} DUE TO TIME LIMIT ***"


def words(report):
    findings = (f"{f.summary} {f.why_not_cause} {' '.join(line.note for line in f.evidence)}" for f in report.findings)
    return " ".join([report.verdict.detail, *report.verdict.caveats, *findings])


def everyones_steps(first, last):
    return [
        line for step in range(first, last + 1) for rank in range(4) for line in steps(step, step, f"[rank {rank}] ")
    ]


@pytest.mark.parametrize("rank", [None, 2])
def test_an_error_that_the_job_outlived_is_a_note(rank):
    error = [line.replace("[rank2]: ", "[rank 2] ") for line in traceback(OOM, rank)]
    report = report_of(lines("world_size=8", steps(1, 3), error, steps(4, 8), timeouts(all_but(5))))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [5])
    assert "made progress afterwards" in words(report)


def test_one_more_round_is_not_progress_afterwards():
    assert "made progress" not in words(report_of(lines(steps(1, 4), traceback("KeyError: 3"), steps(5, 5))))


@pytest.mark.parametrize("error", ["CommsStalled: gave up", "lab.ring.Stalled", "RingBroke"])
def test_an_exception_may_have_any_name(error):
    assert verdict_of(lines(START, traceback(error, rank=3), timeouts(all_but(3)))) == ("rank-exception", [3])


def test_ranks_that_give_up_in_words_of_their_own_point_to_the_one_that_says_nothing():
    verdict = report_of(
        lines(everyones_steps(1, 5), *(traceback("CommsStalled: gave up", r) for r in (0, 1, 2)))
    ).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks, verdict.confidence) == ([], [3], "medium")


def test_victims_of_an_unknown_library_are_not_blamed():
    frame = '"/v/site-packages/torch/distributed/distributed_c10d.py", line 9, in all_reduce'
    victims = lines(*(traceback("RuntimeError: ZCCL code 1107", rank) for rank in all_but(6)))
    assert verdict_of(lines(START) + victims.replace('"/w/train.py", line 41, in train_step', frame))[1] == [6]


@pytest.mark.parametrize("is_alone", [True, False])
def test_only_one_rank_printed_a_line_if_no_other_ever_did(is_alone):
    earlier = [] if is_alone else ["[rank 1] reopening shard 3"]
    log = everyones_steps(1, 3), earlier, everyones_steps(4, 6), "[rank 2] reopening shard 9"
    assert ("Only rank 2 printed this" in words(report_of(lines(*log)))) is is_alone


@pytest.mark.parametrize(("end", "was_working"), [("08:55:30", True), ("08:59:00", False)])
def test_a_job_was_still_making_progress_only_if_its_next_round_was_not_yet_due(end, was_working):
    assert ("still making progress" in words(report_of(lines(START, TIME_LIMIT.format(end))))) is was_working


def test_a_log_with_its_training_in_it_is_not_called_an_excerpt():
    work = [f"vuelta {n} coste 2.{n * 37 % 10}" for n in range(1, 9)]
    assert "excerpt" in words(report_of(lines(timeouts([0, 1]))))
    assert "excerpt" not in words(report_of(lines(work, timeouts([0, 1]))))


def test_a_rank_that_stopped_printing_before_a_failure_is_not_running():
    lanes = report_of(lines(everyones_steps(1, 5), traceback(OOM, rank=1))).attempts[0].lanes
    assert {lane.rank: lane.state for lane in lanes} == {0: "silent", 1: "failed", 2: "silent", 3: "silent"}


@pytest.fixture
def small_budget(monkeypatch):
    for name, rows in {"EVENT_ROWS": 100, "SCRIPT_ROWS": 100, "MOST_ROWS": 400}.items():
        monkeypatch.setattr(folding, name, rows)


def test_noise_past_the_budget_hides_no_fatal_line_and_is_owned_up_to(small_budget):
    dice = Random(0)

    def log(rank):
        names = ("".join(dice.choices("ghijklmnop", k=12)) for _ in range(600))
        noise = [f"{rank}: PIL.UnidentifiedImageError: cannot identify image file {name}.jpg" for name in names]
        end = traceback("KeyError: 3", rank) if rank == 4 else timeouts([rank])
        return lines(f"{rank}: world_size=8", noise, steps(prefix=f"{rank}: "), end)

    report = report_of({f"rank{rank}.log": log(rank) for rank in range(8)})
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-exception", [4])
    assert "too many distinct error lines" in words(report)


def test_the_budget_grows_with_the_ranks_so_that_only_the_absent_one_is_silent(small_budget):
    waiting = [rank for rank in range(1000) if rank != 494]
    assert verdict_of(lines("world_size=1000", steps(), timeouts(waiting))) == ("rank-absent", [494])


def test_a_long_loop_keeps_its_step_when_it_is_thinned(small_budget):
    log = [f"vuelta {n} coste {2 + Random(n).random():.3f}" for n in range(1, 5000)]
    assert report_of(lines(log, timeouts([0, 1]))).verdict.step == 4999


@pytest.mark.parametrize(("total", "cause"), [(5, "healthy"), (9, "rank-absent")])
def test_stacks_that_a_timer_dumped_are_no_hang_of_a_job_that_finished(total, cause):
    def dump(*frames):
        return lines("Timeout (0:00:03)!", "Thread 0x00007fd84a63bb80 (most recent call first):", frames)

    save = '  File "/w/train.py", line 9 in <module>'
    barrier = '  File "/v/torch/distributed/distributed_c10d.py", line 40 in barrier', save.replace("9", "10")
    work = lines(f"2026-03-14 08:5{n}:00 step {n}/{total} loss 2.{n}" for n in range(1, 6))
    files = {f"rank{rank}.stdout": work for rank in range(3)}
    files |= {f"rank{rank}.stderr": dump(*barrier) if rank else dump(save) for rank in range(3)}
    assert verdict_of(files)[0] == cause


def test_a_traceback_that_the_launcher_saw_end_nobody_does_not_spoil_a_finish():
    banner = "W0314 08:50:00.000000 500 torch/distributed/run.py:874] Setting OMP_NUM_THREADS environment variable for each process"
    work = [f"2026-03-14 08:5{n}:00 step {n}/5 loss 2.{n}" for n in range(1, 6)]
    log = lines(banner, work, traceback("OSError: upload failed"), "2026-03-14 08:55:01 wall time 0:05:01")
    assert verdict_of(log) == ("healthy", [])


def test_a_wait_with_no_time_begins_no_earlier_than_the_last_round():
    lane = report_of(lines(everyones_steps(1, 5), traceback(GLOO_TIMEOUT, rank=0))).attempts[0].lanes[0]
    times = {moment.kind: moment.time for moment in lane.moments}
    assert times["last-progress"] == times["wait"] == times["timeout"] - 9


def test_a_launchers_signal_to_a_living_rank_is_not_drawn_as_an_error():
    launcher = report_of(sample_files("rank-absent")).attempts[0].lanes[-1]
    assert [moment.kind for moment in launcher.moments if moment.kind in ("warning", "error")] == ["warning"]
