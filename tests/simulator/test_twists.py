"""What should not matter to a diagnosis does not."""

from functools import cache

import pytest

from tests.simulator import simulate
from tests.simulator.twists import TWISTS, earlier_run
from tests.support.jobs import report_of


@cache
def plain_report(seed):
    return report_of(simulate(seed).files)


def answer(report):
    return report.verdict.cause, report.verdict.culprit_ranks, report.verdict.step


@pytest.mark.parametrize("twist", TWISTS, ids=lambda twist: twist.__name__)
@pytest.mark.parametrize("seed", range(50))
def test_a_twist_changes_nothing(seed, twist):
    case, plain = simulate(seed, twist=twist), plain_report(seed)
    twisted = report_of(case.files)
    if any("different launches" in caveat for caveat in twisted.verdict.caveats):
        assert (twist.__name__, twisted.verdict.confidence) == ("earlier_run", "low")
        return
    assert answer(twisted) == answer(plain), case.job
    # A run that never got as far as to state its size has that of the run before it.
    assert twisted.world_size == plain.world_size or (twist.__name__, plain.world_size) == ("earlier_run", None)


@pytest.mark.parametrize("seed", [1043, 1131, 1256, 1272, 1276])
def test_runs_that_cannot_be_parted_are_said_to_be_mixed(seed):
    verdict = report_of(simulate(seed, twist=earlier_run).files).verdict
    assert (verdict.confidence, "different launches" in verdict.caveats[0]) == ("low", True)
