"""The simulator itself, and the product against it."""

from dataclasses import replace
from random import Random

import pytest

from app.diagnosis import diagnose_paths
from tests.simulator import simulate
from tests.simulator.__main__ import main
from tests.simulator.case import Expectation
from tests.simulator.faults import FAULTS
from tests.simulator.job import random_job
from tests.simulator.program import last_step, settle
from tests.support.jobs import report_of


def misses(case, folder):
    case.write(folder)
    return case.expectation.misses(diagnose_paths([folder / "logs"]))


# The last three are rare mixes: an exit hang after a handled error, a restart with only bars, and a shared --tee log.
@pytest.mark.parametrize("seed", [*range(110), 1011, 1314, 1375, 3002, 3082, 3306, 3364, 3382])
def test_a_random_job_is_diagnosed(seed, tmp_path):
    case = simulate(seed)
    assert not misses(case, tmp_path), f"{case.name}: {case.job}. {case.expectation.why}"


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_diagnosed(fault, tmp_path):
    case = simulate(1000, fault)
    assert not misses(case, tmp_path), f"{case.name}: {case.job}. {case.expectation.why}"


def test_an_error_whose_rank_is_only_suspected_is_not_certain():
    verdict = report_of(simulate(7334).files).verdict
    assert (verdict.cause, verdict.suspect_ranks, verdict.confidence) == ("cuda-error", [1], "medium")


def test_a_seed_always_gives_the_same_job():
    assert simulate(7) == simulate(7) != simulate(8)


def test_the_command_writes_cases(tmp_path):
    main([str(tmp_path), "--seeds", "3-4", "--fault", "cuda-oom"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cuda-oom-3", "cuda-oom-4"]
    assert Expectation.read(tmp_path / "cuda-oom-3/expect.json") == simulate(3, "cuda-oom").expectation


@pytest.mark.parametrize("seeds", ["9-3", "x", "-4"])
def test_the_command_refuses_bad_seeds(seeds, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path), f"--seeds={seeds}"])
    assert "rising range" in capsys.readouterr().err


def test_a_stall_spreads_from_the_tensor_group_to_the_data_groups():
    job = random_job(Random(0), {"nodes": [2], "gpus": [4], "tensor": [4], "pipeline": [1]})
    stall = settle(0, last_step(job) | {6: []})
    waits_in = {rank: calls[0].group.members for rank, calls in stall.pending.items() if calls}
    assert waits_in == {rank: (rank, rank + 4) for rank in range(4)} | dict.fromkeys([4, 5, 7], (4, 5, 6, 7))


def test_a_wrong_report_is_a_miss(tmp_path):
    case = simulate(0, "cuda-oom", launcher="srun")
    right = case.expectation
    wrong = replace(
        right, cause=["healthy"], culprit_ranks=[], world_size=999, findings=["shm-exhausted"], not_findings=right.cause
    )
    assert len(misses(replace(case, expectation=wrong), tmp_path)) == 5
