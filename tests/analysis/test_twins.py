"""In a very large job only a few of each group of like ranks are read, and the report is the same."""

import polars as pl
import pytest

from app.diagnosis import diagnose
from app.render.swimlane.folding import fold
from parsers.scan import twins
from parsers.sources import Intake, Log
from tests.benchmarks.big_job import BigJob
from tests.simulator import simulate
from tests.support.jobs import report_of

RANKS = 128
LABELLED = {"launcher": "srun", "nodes": 12, "gpus": 8, "tensor": 1, "pipeline": 1, "trainer": "rank-zero"}
PLAIN = {"evidence": "none", "skew": 0, "nccl_files": False, "kernel_logs": False}
FAULTS = [
    "rank-absent",
    "different-collective",
    "cuda-oom",
    "host-vanishes",
    "transport-stall",
    "falls-back-to-sockets",
]


@pytest.fixture
def both(monkeypatch):
    """The report from every rank's lines, and the one from a few."""

    def reports(files):
        whole = report_of(files)
        with monkeypatch.context() as patch:
            patch.setattr(twins, "LEAST_TASKS", 8)
            return whole, report_of(files)

    return reports


def hang(change=lambda rank, text: text, more=""):
    job = BigJob(RANKS)
    texts = [(rank, job.start_up(rank)) for rank in job.ranks]
    texts += [text for _ in range(4) for text in job.step(job.progress)]
    texts += [(rank, job.time_out(rank)) for rank in job.ranks]
    return "".join(change(rank, text) for rank, text in texts) + more


def unread(report):
    return {lane.rank for attempt in report.attempts for lane in attempt.lanes if lane.like is not None}


def told(report):
    """Without which of several like lines is quoted, and the moments, whose times may be seconds apart."""
    findings = [
        (finding.model_dump(exclude={"evidence", "comparison"}), [line.similar for line in finding.evidence])
        for finding in report.findings
    ]
    lanes = [
        (x.name, x.role, x.state, x.story, x.doing, x.host, x.pid, x.gpu, x.lines, x.last_step, x.end, x.extents)
        for attempt in report.attempts
        for x in attempt.lanes
    ]
    return report.verdict, findings, lanes, report.world_size, report.hosts, report.missing_ranks, report.clock_notes


def test_most_ranks_of_a_hang_are_not_read(both):
    whole, report = both(hang())
    assert told(report) == told(whole)
    assert len(unread(report)) > RANKS / 2 and not unread(whole)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_simulated_fault_is_told_alike(both, fault):
    reports = [both(simulate(seed, fault, layout="label", **LABELLED, **PLAIN).files) for seed in range(3)]
    assert [told(report) for _, report in reports] == [told(whole) for whole, _ in reports]
    assert any(unread(report) for _, report in reports)


@pytest.mark.parametrize("seed", range(3, 15))
def test_any_labelled_job_is_told_alike(both, seed):
    whole, report = both(simulate(seed, layout=["label", "out-and-err"][seed % 2], **LABELLED).files)
    assert told(report) == told(whole)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OpType=ALLREDUCE", "OpType=BROADCAST"),
        ("NumelIn=262144", "NumelIn=262145"),
        ("SeqNum=33", "SeqNum=32"),
        ("[Rank 75]", "[Rank 3]"),
        ("Using network IB", "Using network Socket"),
        ("08:10:", "08:12:"),
        ("loss 2.", "loss nan "),
    ],
)
def test_a_rank_that_differs_in_one_thing_is_read(both, old, new):
    assert 75 in unread(both(hang())[1])
    whole, report = both(hang(lambda rank, text: text.replace(old, new) if rank == 75 else text))
    assert 75 not in unread(report)
    assert told(report) == told(whole)


def test_all_are_read_where_the_verdict_names_one_that_looked_like_the_rest(both):
    def without_timeouts(_, text):
        return "" if "Watchdog" in text else text

    whole, report = both(hang(without_timeouts, "srun: error: node0009: task 75: Killed\n"))
    assert (report.verdict.culprit_ranks, unread(report)) == ([75], set())
    assert report == whole


def test_a_roll_call_loses_no_answer(both):
    def introduced(rank, text):
        return f"{rank:3}: worker {rank} of {RANKS} is up\n{text}" if "Bootstrap" in text else text

    whole, report = both(hang(introduced))
    assert report == whole


def test_an_unread_rank_is_drawn_with_its_own_last_line(both):
    log = hang()
    whole, report = both(log)
    rows = fold(report.attempts[0])
    while not (found := [row for row in rows if [lane.rank for lane in row.lanes] == [75]]):
        rows = [child for row in rows for child in row.children]
    [own] = [lane for lane in whole.attempts[0].lanes if lane.rank == 75]
    drawn = found[0].sample.moments
    assert [(m.kind, int(m.time)) for m in drawn] == [(m.kind, int(m.time)) for m in own.moments]
    assert [log.split("\n")[moment.line - 1][:14] for moment in drawn if moment.line] == [" 75: [rank75]:"]


def test_the_viewer_knows_the_lines_of_an_unread_rank(monkeypatch):
    monkeypatch.setattr(twins, "LEAST_TASKS", 8)
    log = hang()
    diagnosis, lines = diagnose([Log("log", iter([log.encode()]))], Intake()), log.splitlines()
    ranks = diagnosis.attribution.ranks("log", pl.Series(lines), pl.int_range(1, len(lines) + 1, eager=True))
    assert unread(diagnosis.report) and ranks.to_list() == [int(line[:3]) for line in lines]


def test_a_log_sent_twice_is_skipped_once(both):
    whole, report = both({"a.log": hang(), "b.log": hang()})
    assert len(report.file_problems) == 1
    assert report == whole
