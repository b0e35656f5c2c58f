"""A real job in which one rank hangs and nobody prints an error."""

import pytest

from app.diagnosis import diagnose_paths
from tests.torchrun.jobs import SCRIPT

HANG = "--fault stall --culprit 1 --quiet --timeout 3600"
HANGING_LINE = next(number for number, text in enumerate(SCRIPT.read_text().splitlines(), 1) if "sleep(3600)" in text)


@pytest.mark.parametrize("ptrace", ["as this machine has it", "denied"])
def test_ranklane_run_names_the_rank_and_its_line_of_code(cluster, ptrace):
    if ptrace == "denied":
        cluster.fake("py-spy", "echo Permission Denied >&2; exit 1")
    result = cluster.run(cluster.torchrun("--nproc-per-node 3 --tee 3", HANG), "--stall-after 5s --kill")

    assert result.returncode == 124
    report = diagnose_paths([cluster.out])
    assert (report.verdict.cause, report.verdict.culprit_ranks, report.world_size) == ("rank-absent", [1], 3)
    printed = " ".join(result.stderr.split())
    assert report.verdict.summary in printed
    assert f"train.py:{HANGING_LINE}" in printed
