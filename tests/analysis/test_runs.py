"""Runs that share a file or a folder are told apart, and the verdict is on the last."""

import pytest

from tests.support.jobs import OOM, all_but, lines, report_of, roll_call, steps, timeouts, traceback

EARLIER, LATER = "2026-03-13 08:5", "2026-03-14 08:5"


def summary(agent, rank, pid, at="0314 08:56:00"):
    head = f"E{at}.000000 {agent} torch/distributed/elastic/multiprocessing/api.py:1002]"
    return [
        f"{head} failed (exitcode: -9) local_rank: {rank % 2} (pid: {pid}) of binary: /v/bin/python",
        "Root Cause (first observed failure):",
        "[0]:",
        "  host      : localhost",
        f"  rank      : {rank} (local_rank: {rank % 2})",
        f"  exitcode  : -9 (pid: {pid})",
    ]


def banner(agent, at="0314 08:50:00"):
    return f"W{at}.000000 {agent} torch/distributed/run.py:874] Setting OMP_NUM_THREADS environment variable for each process"


def test_an_older_jobs_log_in_the_folder_is_an_earlier_run():
    old = lines(steps(day=EARLIER), traceback(OOM, rank=1))
    report = report_of({"slurm-90.out": old, "slurm-91.out": lines(roll_call(range(8)), steps(), timeouts(all_but(5)))})
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [5])
    assert report.verdict.caveats[0].endswith(
        "2 runs. The verdict is on the last, in slurm-91.out, and not on slurm-90.out."
    )
    assert ("cuda-oom", "note") in [(finding.id, finding.role) for finding in report.findings]


def test_a_second_launchers_summary_ends_a_second_run_although_no_rank_spoke():
    report = report_of(lines(summary(500, 0, 510, "0313 08:56:00"), summary(900, 1, 911)))
    assert (len(report.attempts), report.verdict.culprit_ranks) == (2, [1])


def test_two_launchers_that_ran_side_by_side_on_one_host_are_one_run():
    log = lines(banner(500), banner(501), steps(), summary(501, 3, 513), traceback(OOM, 1), summary(500, 0, 510))
    assert len(report_of(log).attempts) == 1


def test_what_the_next_run_prints_below_a_launchers_last_words_is_the_scripts():
    last_words = lines(traceback("ChildFailedError: ")).replace("/w/train.py", "/v/torch/distributed/run.py")
    hello = [f"hello from {rank}, we are 3" for rank in (2, 0, 1)]
    log = lines(banner(500), steps(), last_words, summary(500, 0, 510), banner(900, "0314 09:00:00"), hello)
    assert report_of(log).world_size == 3


def test_settings_that_a_buffer_held_until_the_end_start_no_run():
    run = ["world_size: 4", *steps(), "2026-03-14 08:56:00,000 INFO Training completed"]
    report = report_of(lines(run, "world_size: 4"))
    assert (len(report.attempts), report.verdict.cause) == (1, "healthy")


@pytest.mark.parametrize("is_dated", [True, False])
def test_log_dir_trees_of_two_launches_are_ordered_or_else_said_to_be_unordered(is_dated):
    def tree(name, day, error):
        work = [line[24 * (not is_dated) :] for line in steps(day=day)]
        return {f"logs/{name}/attempt_0/0/stdout.log": lines(work, traceback(error, rank=0))}

    verdict = report_of(tree("none_zz", EARLIER, OOM) | tree("none_aa", LATER, "KeyError: 3")).verdict
    if is_dated:
        assert (verdict.cause, verdict.confidence) == ("rank-exception", "high")
    else:
        assert verdict.confidence == "low"
        assert "none_aa" in verdict.caveats[0] and "different launches" in verdict.caveats[0]


def test_the_trees_of_one_launchs_nodes_are_one_run():
    files = {
        "logs/none_a/attempt_0/0/stdout.log": lines(steps(), timeouts([0])),
        "logs/none_b/attempt_0/0/stderr.log": lines(traceback(OOM, rank=1)),
    }
    report = report_of(files)
    assert (len(report.attempts), report.verdict.cause, report.verdict.confidence) == (1, "cuda-oom", "high")


def test_sacct_is_read_for_the_job_whose_whole_id_the_log_has():
    table = lines("JobID|JobName|State|ExitCode", "412|a|TIMEOUT|0:0", "41|b|OUT_OF_MEMORY|0:125")
    assert report_of({"slurm-412.out": lines(steps()), "sacct.txt": table}).verdict.cause == "time-limit"
