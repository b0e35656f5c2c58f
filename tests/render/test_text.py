import io
import re
import subprocess
import sys

import pytest

from app.render.text import as_text, print_report
from tests.render.reports import hostile_job, hung_job


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(report, file):
    print_report(report, file)
    return file.getvalue()


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def test_the_verdict_and_its_fix_come_first_then_the_lanes_and_evidence():
    text = as_text(hung_job())
    assert text.startswith("Rank 37 never reached all_reduce #3297\n")
    parts = ["ranklane run --", "rank 37 on gpu-0004, GPU 5", "ranks 0–36, 38–63 |", "job.log:7", "only waiting"]
    assert sorted(parts, key=text.index) == parts


def test_the_swimlane_shows_who_waited_and_who_was_silent():
    culprit, peers = re.findall(r"\|(.*)\|", as_text(hung_job()))
    assert re.fullmatch(r"-*=+\.?\?+x *", culprit)
    assert re.fullmatch(r"-*=+\.?~+T\.*x *", peers)


def test_a_log_without_timestamps_says_so():
    assert "in log order" in as_text(hung_job(timed=False))


def test_a_large_job_takes_no_more_lines_than_a_small_one():
    assert as_text(hung_job(4096)).count("\n") == as_text(hung_job(64)).count("\n")


def test_colour_is_for_terminals_only(monkeypatch):
    assert "\x1b[" in printed(hung_job(), Terminal())
    assert "\x1b" not in printed(hung_job(), io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in printed(hung_job(), Terminal())


@pytest.mark.parametrize("trick", ["\x1b[2J", "\x1b]0;title\x07", "\x9b2J", "\r", "\x08", "\u202e", "\x1bc"])
def test_no_control_character_of_a_log_gets_through(trick):
    text = as_text(hostile_job(f"before{trick}after"))
    assert "before" in text
    assert text.replace("\n", "").isprintable()


def test_an_ascii_stream_does_not_fail_on_dashes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    print_report(hung_job(), stream)
    assert stream.buffer.getvalue().startswith(b"Rank 37")


def test_the_text_renderers_import_nothing_heavy():
    code = "import sys, app.render.text, app.render.markdown; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jinja2", "plotly", "rich", "fastapi"} & set(loaded)
