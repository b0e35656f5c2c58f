"""The swimlane draws nothing where it cannot have happened, and tells each rank's own story."""

import re
from itertools import pairwise

import pytest

from app.render.overview import last_line, unusual_first
from app.render.phrases import when
from app.render.swimlane.figure import Figure
from app.render.swimlane.folding import fold
from app.resources import SAMPLES
from app.wording import clock_time
from tests.simulator import simulate
from tests.support.jobs import lines, report_of, sample_files, steps, timeout, timeouts, traceback

LIFE = ("first-progress", "last-progress", "phase", "wait", "absence", "error", "timeout", "finish", "last-line")


def impossibilities(report):
    for attempt in report.attempts:
        for lane in attempt.lanes:
            yield from (f"{lane.name}: {fault}" for fault in faults_of_a_lane(lane, attempt))
        outline = Figure(attempt, report.attempts).outline(unfolded=True)
        for row in [*outline["rows"], *(row for rows in outline["children"].values() for row in rows)]:
            yield from (f"{row['label']}: {fault}" for fault in faults_of_a_row(row))


def faults_of_a_lane(lane, attempt):
    for place in [lambda m: m.order, *([lambda m: m.time] if attempt.timed else [])]:
        at = {moment.kind: place(moment) for moment in lane.moments}
        yield from (f"{m.kind} after its exit" for m in lane.moments if m.kind in LIFE and place(m) > at.get("exit", place(m)))  # fmt: skip
        for earlier, later in [("wait", "timeout"), ("first-progress", "last-progress"), ("first-line", "last-line")]:
            if earlier in at and later in at and at[earlier] > at[later]:
                yield f"{later} before {earlier}"
    for moment in lane.moments if attempt.timed else ():
        if moment.between and not (moment.inferred and moment.between[0] <= moment.time <= moment.between[1]):
            yield f"{moment.kind} outside its bounds, or shown as certain"
    wait, timeout = ([m.time for m in lane.moments if m.kind == kind] for kind in ("wait", "timeout"))
    if (
        attempt.timed
        and wait
        and timeout
        and lane.waited
        and abs(timeout[0] - wait[0] - lane.waited) > 2 + lane.waited / 20
    ):
        yield "a wait of another length than it reported"


def faults_of_a_row(row):
    for axis in ("time", "order") if row["role"] != "chart" else ():
        bars = [bar["places"][axis] for bar in row["bars"] if axis in bar["places"]]
        exits = [mark["places"][axis] for mark in row["marks"] if mark["kind"] == "exit" and axis in mark["places"]]
        if any(not 0 <= start <= end <= 1 for start, end in bars):
            yield "a bar that ends before it starts"
        if any(earlier[1] > later[0] for earlier, later in pairwise(bars)):
            yield "bars that overlap"
        if any(end > exit for _, end in bars for exit in exits):
            yield "a dead rank that runs"


@pytest.mark.parametrize("name", sorted(logs.parent.name for logs in SAMPLES.glob("*/logs")))
def test_nothing_impossible_is_drawn_of_a_sample(name):
    assert list(impossibilities(report_of(sample_files(name)))) == []


@pytest.mark.parametrize("seed", range(60))
def test_nothing_impossible_is_drawn_of_a_simulated_job(seed):
    assert list(impossibilities(report_of(simulate(seed).files))) == []


def attempt_of(files):
    return report_of(files).attempts[-1]


def times(lane):
    return {moment.kind: clock_time(moment.time) for moment in lane.moments}


def test_an_error_with_no_time_comes_when_its_peers_began_to_wait():
    files = {"0.log": lines(steps(prefix="[rank0]: "), timeout(0)), "1.log": lines(traceback("KeyError: 3", rank=1))}
    culprit, peer = attempt_of(files).lanes[:2]
    (error,) = (moment for moment in culprit.moments if moment.kind == "error")
    assert (times(culprit)["error"], error.inferred) == (times(peer)["wait"], True)
    assert list(map(clock_time, error.between)) == ["08:55:00", "09:10:00"]


def test_a_timeout_with_no_time_comes_as_long_after_the_last_step_as_it_waited():
    unstamped = [re.sub(r"\[E314 \S+ ", "[E ", timeout(rank)[0]) for rank in (0, 1)]
    cancel = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-14T09:30:00 ***"
    lane = attempt_of(lines(steps(prefix="[rank0]: "), unstamped, cancel)).lanes[1]
    assert (times(lane)["wait"], times(lane)["timeout"]) == ("08:55:00", "09:05:00")


def test_waits_with_no_times_are_drawn_side_by_side():
    first, second = (re.sub(r"\[E314 \S+ ", "[E ", timeout(rank)[0]) for rank in (3, 2))
    figure = Figure(attempt_of(lines(first, ["some words"] * 200, second)))
    rows = next(rows for rows in figure.outline(unfolded=True)["children"].values() if rows[0]["rank"] == 2)
    (start, end), (other_start, other_end) = (bar["places"]["order"] for row in rows for bar in row["bars"] if bar["kind"] == "waiting")  # fmt: skip
    assert start == other_start == pytest.approx(figure.axes[0].stall)
    assert min(end, other_end) - start > 0.5


def test_a_rank_that_stopped_early_has_a_row_of_its_own_and_heads_the_table():
    rounds = [f"[rank{r}]: 2026-03-14 09:{n:02}:00,000 INFO step {10 * n}/1000 loss=2.{n}" for n in range(1, 21) for r in range(32) if r != 21 or n <= 10]  # fmt: skip
    attempt = attempt_of(lines(rounds))
    assert [len(row.lanes) for row in fold(attempt)] == [1, 31]
    assert fold(attempt)[0].sample.rank == unusual_first(attempt)[0].rank == 21


def test_two_processes_that_claim_one_rank_have_two_lanes():
    claimants = [lane for lane in attempt_of(sample_files("world-size-mismatch")).lanes if lane.rank == 1]
    assert [(lane.sources, lane.doing) for lane in claimants] == [
        (["node0.log"], "claims to be rank 1 of 4"),
        (["node1.log"], "claims to be rank 1 of 2"),
    ]


def test_every_rank_keeps_its_last_line():
    lanes = attempt_of(lines(timeouts(range(64)))).lanes
    assert all(f"[rank{lane.rank}]" in last_line(lane).text for lane in lanes)


def test_the_last_line_is_from_the_file_that_holds_the_error():
    chatter = [f"n1:77:77 [0] NCCL INFO comm 0x1 rank 1 nranks 2 cudaDev 1 busId 1a - Init {word}" for word in ["START"] * 50 + ["COMPLETE"]]  # fmt: skip
    files = {"rank1/stderr.log": lines(traceback("KeyError: 3", rank=1)), "rank1/stdout.log": lines(chatter)}
    assert last_line(attempt_of(files).lanes[0]).text == "[rank1]: KeyError: 3"


def test_phases_come_from_what_began_and_not_from_settings():
    def said(minute, words):
        return f"[rank0]: 2026-03-14 08:{minute}:00,000 INFO {words}"

    rounds = [said(minute, f"step {minute} loss {9 - minute / 10:.1f}") for minute in (20, 21, 22, 23, 40, 41)]
    log = lines(said(10, "evaluation_strategy=steps"), said(11, "Downloading the corpus"), said(15, "Download complete"), rounds[:4], said(24, "Running evaluation"), rounds[4:])  # fmt: skip
    attempt = attempt_of(log)
    phases = [(moment.label, clock_time(moment.time)[:5]) for moment in attempt.course if moment.kind == "phase"]
    assert phases == [("downloading", "08:11"), ("", "08:15"), ("evaluating", "08:24"), ("", "08:39")]
    assert [point.value for curve in attempt.curves if curve.kind == "loss" for point in curve.points] == [7, 6.9, 6.8, 6.7, 5, 4.9]  # fmt: skip


def test_a_skipped_screenshot_is_said_at_the_top():
    report = report_of({"note.txt": "my job hangs, see the screenshot\n", "shot.png": b"\x89PNG" + bytes(99)})
    assert report.verdict.caveats[0].startswith("Images are not read")


def test_a_time_from_start_up_does_not_date_a_stop_that_has_none():
    log = lines("[rank0]: 2026-03-14 08:00:00,000 INFO hello", (f"[rank0]: step {n} loss 2.{n}" for n in range(1, 9)), traceback("KeyError: 3", rank=0))  # fmt: skip
    assert when(report_of(log)) == "Stopped at step 8"


def test_the_loss_is_the_last_stages_and_not_a_placeholder():
    rounds = [f"[rank{r}]: step: {n} loss: {-4 if r < 3 else 9 - n:.4f} memory: 1{r}.{n}GiB" for n in range(1, 7) for r in (3, 2, 1, 0)]  # fmt: skip
    assert [point.value for point in attempt_of(lines(rounds)).curves[-1].points] == [8, 7, 6, 5, 4, 3]
