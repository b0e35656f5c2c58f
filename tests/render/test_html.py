from dataclasses import replace

import pytest

from app.diagnosis import diagnose_paths
from app.render.contrast import Entry, Tail, healthy_peer, of_lines
from app.render.html import as_offline_html
from app.render.markdown import as_markdown
from app.render.overview import host_grid
from app.render.quoting import excerpt, gist
from app.render.templating import environment
from app.render.text import as_text
from app.render.view import ReportView
from app.report import Camp, Comparison, WaitLink
from app.resources import SAMPLES, STATIC
from tests.render.reports import hostile_job, hung_job


def served_body(report):
    return environment().get_template("report/body.html").render(view=ReportView(report, report.attempts, "/d/id"))


@pytest.mark.parametrize(("ranks_per_host", "stories"), [(8, 1), (1, 1), (16_384, 1), (8, 16_384)])
def test_the_report_of_16384_ranks_stays_small_whatever_its_shape(ranks_per_host, stories):
    report = hung_job(16_384)
    report.attempts[0].lanes = [
        replace(
            lane,
            host=f"pretrain-70b-workers-0-{lane.rank // ranks_per_host:05}.cluster.local",
            story=lane.rank % stories,
        )
        for lane in report.attempts[0].lanes
    ]
    assert len(served_body(report).encode()) < 600_000


def test_the_page_of_100000_ranks_is_under_a_megabyte_with_its_scripts_and_styles():
    assets = sum(file.stat().st_size for file in STATIC.glob("*/*"))
    assert len(served_body(hung_job(100_000)).encode()) + assets < 900_000


def test_the_grid_of_a_huge_job_names_the_culprits_host():
    grid = host_grid(hung_job(4096, culprit=3000).attempts[0])
    assert list(grid.named) == ["gpu-0375"]
    assert (len(grid.rest), grid.counts) == (511, {"culprit": 1, "waiting": 4095})


def test_a_comparison_and_a_chain_of_waits_are_drawn():
    report = hung_job(4, culprit=2)
    camps = [Camp(label="ran `broadcast`", ranks=[2], count=1, odd=True), Camp(label="other", ranks=[0], count=3)]
    report.findings[0].comparison = Comparison(kind="operations", title="Who ran what", camps=camps)
    report.findings[0].wait_chain += [WaitLink(operation="all_gather #9", group="tensor", waiting=[3], waiting_for=[])]
    body = served_body(report)
    for part in ("ran <code>broadcast</code>", "Rank 0 and 2 processes of unknown rank", "all_gather #9"):
        assert part in body


def test_log_text_never_becomes_markup_or_controls():
    body = served_body(hostile_job())
    assert "&lt;img src=x" in body
    assert "<img" not in body
    assert "\x1b" not in body
    assert body.count("</script>") == 1


def test_a_report_with_no_lanes_or_findings_still_renders():
    report = hung_job(4, culprit=2).model_copy(update={"attempts": [], "findings": [], "world_size": None})
    assert "<h1>Rank 2 never reached" in as_offline_html(report)


def test_the_peer_is_an_ordinary_rank_other_than_rank_0():
    attempt = hung_job(4, culprit=1).attempts[0]
    for lane in attempt.lanes:
        lane.moments.append(replace(lane.moments[0], kind="last-line"))
    assert healthy_peer(attempt, attempt.lanes[0]).rank == 2


@pytest.mark.parametrize(
    "line",
    [
        " 0: [default0]:[rank0]:[E407 05:36:51.17 ProcessGroupNCCL.cpp:1951] [Rank 0] the message",
        "12: 2026-03-14 09:00:00,811 the message",
        "W0407 05:36:52.027000 2174973 api.py:845] the message",
        "node-48:34050:34121 [0] transport/net_ib.cc:93 the message",
        "the message",
    ],
)
def test_a_short_quotation_skips_the_prefixes(line):
    assert gist(line) == "the message"


def test_two_ranks_are_lined_up_round_by_round_and_part_at_their_last_difference():
    def rounds(rank, last):
        return [Entry(f"[rank{rank}]: {what} step {step} in 0.{rank} s") for step in range(last) for what in ("read", "ran")]  # fmt: skip

    own, peer = [Entry("I am special"), *rounds(2, 50), Entry("loading shard 9")], rounds(11, 52)
    found = of_lines("", Tail(own), Tail(peer), hung_job(4, culprit=2).attempts[0].lanes[:2])
    assert [(block.is_shared, len(block.own)) for block in found.earlier] == [(False, 1), (True, 97)]
    assert [(block.own, block.peer) for block in found.later] == [(own[-1:], peer[-4:])]


def test_the_deciding_line_is_cut_around_what_decides():
    line = "[rank3]: " + "before " * 80 + "OpType=BROADCAST" + " after" * 80
    text, [(start, end)] = excerpt(line, [(line.index("OpType"), line.index(" after"))])
    assert (text[start:end], text[:9], text[-8:], len(text) < 160) == (
        "OpType=BROADCAST",
        "… before ",
        " after …",
        True,
    )


@pytest.mark.parametrize("logs", sorted(SAMPLES.glob("*/logs")), ids=lambda logs: logs.parent.name)
def test_every_sample_renders_in_every_form(logs):
    report = diagnose_paths([logs])
    assert as_text(report).startswith(report.verdict.summary)
    assert report.verdict.cause in as_markdown(report)
    assert served_body(report).count('<table class="ranks">') == sum(bool(each.lanes) for each in report.attempts)


@pytest.mark.parametrize("is_cut", [True, False])
def test_ranks_do_not_part_where_the_reading_of_one_began(is_cut):
    lines = [Entry(f"step {step}") for step in range(6)]
    lanes = hung_job(4, culprit=2).attempts[0].lanes[:2]
    whole, short = Tail(lines), Tail(lines[2:], is_cut)
    assert bool(of_lines("", whole, short, lanes).later) is not is_cut
    assert bool(of_lines("", short, whole, lanes).later) is not is_cut
