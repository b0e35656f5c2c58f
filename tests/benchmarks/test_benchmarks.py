"""The benchmark works, and its inputs are what they claim to be. Nothing here is timed."""

import sys

import pytest

from app.diagnosis import diagnose_paths
from tests.benchmarks import inputs
from tests.benchmarks.__main__ import main
from tests.benchmarks.measuring import run

TINY = ["--scale", "0.001", "--repeats", "1"]


@pytest.mark.parametrize(
    ("generate", "name", "arguments"),
    [
        (inputs.chatter, "job.log", (32, 200_000)),
        (inputs.coll, "job.log", (32, 200_000)),
        (inputs.templates, "job.log", (32, 200_000)),
        (inputs.export, "job.jsonl", (32, 200_000)),
        (inputs.storm, "job.log", (32, 200_000)),
        (inputs.archive, "job.tar.gz", (32, 200_000)),
        (inputs.hundred_lines, "job.log", ()),
        (inputs.dumps, "traces", (2, 50)),
    ],
)
def test_each_input_has_the_verdict_that_it_claims(generate, name, arguments, tmp_path):
    given = inputs.cached(tmp_path, generate, name, *arguments)
    verdict = diagnose_paths([given.path]).verdict
    assert (verdict.cause, verdict.culprit_ranks) == (given.cause, [given.culprit])


def test_a_row_is_printed_with_its_target(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("RANKLANE_TEST_TORCH_PYTHON", raising=False)
    assert main(["chatter", "viewer", "recorder", *TINY, "--cache", str(tmp_path)]) == 0
    chatter, viewer, recorder = capsys.readouterr().out.splitlines()[-3:]
    assert "× grep (≤ 3.5" in chatter
    assert "× the time (≤ 2" in viewer
    assert "not run: set RANKLANE_TEST_TORCH_PYTHON" in recorder


def test_a_wrong_verdict_fails_the_benchmark(tmp_path, capsys):
    inputs.cached(tmp_path, inputs.hundred_lines, "job.log").path.write_text("step 1 loss 2.5\n")
    assert main(["start", *TINY, "--cache", str(tmp_path)]) == 1
    assert "FAILED: inconclusive" in capsys.readouterr().out


def test_memory_includes_child_processes():
    child = "import time; held = b'x' * 200_000_000; time.sleep(1.5)"
    cost, _ = run([sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"])
    assert cost.peak_bytes > 200_000_000
