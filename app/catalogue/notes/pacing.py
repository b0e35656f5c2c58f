from collections.abc import Iterator

from app.analysis import Analysis
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Cite, Wording, cite, remark
from app.catalogue.phrases import Who, on_hosts, who
from app.job.loops import round_of
from app.job.pacing import Lag, Slowdown
from app.job.run import Run
from app.report import Advice
from app.wording import code, seconds


@remark("slow-rank", "A rank kept the others waiting", "fix-config")
def slow_rank(analysis: Analysis) -> Iterator[Wording]:
    """A rank kept the others waiting, round after round. Ranks move together, so one slow rank slows the whole job.

    It shows in the script's own timings, or in stamps on one clock. A host whose clock is off is not slow.
    """
    if analysis.run.lags:
        yield lag_wording(analysis.run)


@remark("slowed-down", "The job slowed down", "collect-evidence")
def slowed_down(analysis: Analysis) -> Iterator[Wording]:
    """From some step on, every step took at least half as long again. An evaluation or a save does not count."""
    if slowdown := analysis.run.slowdown:
        yield slowdown_wording(slowdown, is_explained=bool(analysis.run.lags))


def lag_wording(run: Run) -> Wording:
    slow, first = [lag.process for lag in run.lags], run.lags[0]
    since = "" if run.work.step is None else f" from step {round_of(first.since).count:,} on"
    part = f", in {code(first.label)}" if first.label and {lag.label for lag in run.lags} == {first.label} else ""
    return Wording(
        summary=f"{Who(slow)} kept the others waiting about {seconds(first.seconds)} a round{since}{part}",
        evidence=[cite(first.since, "Its first slow round"), Cite(first.peer, "A peer in that round")],
        advice=[_speed_up(run.lags)],
        about=slow,
        why_not_cause="It makes a job slow, and does not end it.",
    )


def _speed_up(lags: list[Lag]) -> Advice:
    slow = [lag.process for lag in lags]
    if any(word in lags[0].label for word in ("data", "load", "fetch", "io")):
        return fix(
            f"Find why {who(slow)} loads data more slowly{on_hosts(slow)}: its shards, its storage or its CPU cores."
        )
    return learn(
        f"Run it once with {who(slow)} on another GPU or node. "
        "If the same rank is still slow, it is that rank's data or code; if not, it was the hardware."
    )


def slowdown_wording(slowdown: Slowdown, is_explained: bool) -> Wording:
    restart = learn(
        "Resume it from its last checkpoint on the same nodes. If it is fast again, something piles up in the process; "
        "if not, it is the data at that point, the storage or a node."
    )
    return Wording(
        summary=f"The job slowed down from step {round_of(slowdown.since).count:,} on, "
        f"from {seconds(slowdown.before)} a step to {seconds(slowdown.after)}",
        evidence=[cite(slowdown.since, "About here")],
        advice=[] if is_explained else [restart],
        why_not_cause="It makes a job slow, and does not end it.",
    )
