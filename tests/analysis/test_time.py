"""Missing years, zones and skewed clocks."""

from calendar import timegm

import pytest

from tests.support.jobs import lines, report_of, steps, timeout, timeouts, traceback


def moment(report, rank, kind):
    lane = next(lane for lane in report.attempts[0].lanes if lane.rank == rank)
    return next(moment for moment in lane.moments if moment.kind == kind)


def test_a_wait_began_as_long_before_the_line_as_it_ran():
    report = report_of(lines(steps(), timeouts([0, 1])))
    assert report.attempts[0].stall.time == pytest.approx(timegm((2026, 3, 14, 9, 0, 0)), abs=1)


def test_a_stamp_without_a_year_takes_the_nearest_one_on_new_years_eve():
    report = report_of(lines(steps(day="2025-12-31 23:5"), timeouts([0, 1], at="101 00:05:00")))
    assert moment(report, 0, "timeout").time == timegm((2026, 1, 1, 0, 5, 0))
    assert report.year_known


def test_without_any_year_times_still_run_forward_over_new_year():
    report = report_of(lines(timeout(0, at="1231 23:59:58"), timeout(1, at="101 00:00:03")))
    assert moment(report, 1, "timeout").time - moment(report, 0, "timeout").time == 5
    assert not report.year_known


def test_the_digits_after_c10s_seconds_order_nothing():
    failure = "[rank{}]:[E314 09:00:00.{} ProcessGroupNCCL.cpp:1] Process group watchdog thread terminated with exception: CUDA error: {}"
    log = [
        failure.format(1, "900000000", "an illegal memory access was encountered"),
        failure.format(0, "100000000", "out of memory"),
    ]
    assert report_of(lines(log)).verdict.cause == "cuda-error"


def test_a_host_in_another_zone_is_brought_into_line():
    def node(ranks, hour):
        said = [f"2026-03-14 {hour}:00:00,000 ready rank={rank} world_size=6 host=n{ranks[0]}" for rank in ranks]
        return lines(said, timeouts(ranks, at=f"314 {hour}:30:00"))

    report = report_of({"a.log": node([0, 1], 11), "b.log": node([2, 3], 16), "c.log": node([4, 5], 11)})
    assert moment(report, 2, "timeout").time == moment(report, 0, "timeout").time
    assert ["n2" in note and "5.0 hours ahead" in note for note in report.clock_notes] == [True]


def test_stated_zones_are_one_clock():
    def error(rank, stamp, text):
        return lines(f"{stamp} {line}" for line in traceback(text, rank))

    files = {
        "a": error(0, "2026-03-14T09:00:00Z", "KeyError: 1"),
        "b": error(1, "2026-03-14T10:30:00+02:00", "ValueError: 2"),
    }
    assert report_of(files).verdict.culprit_ranks == [1]


def test_a_log_without_times_runs_in_log_order():
    assert not report_of(lines("step 1 loss 2.0", traceback("KeyError: 1", rank=0))).attempts[0].timed


def test_stdout_that_lands_after_the_error_does_not_undo_it():
    log = lines(traceback("KeyError: 1"), (f"step {step} loss 2.0" for step in range(9)))
    assert report_of(log).verdict.cause == "rank-exception"


def test_a_logfmt_line_has_its_time():
    rounds = (f"time=2026-03-14T08:5{n}:00.123+00:00 level=info step={n} loss=2.{n}" for n in range(1, 6))
    assert report_of(lines(rounds)).attempts[0].timed
