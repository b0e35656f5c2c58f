"""Whether a diagnosis that read only a few of each group of like ranks is the one that reading them all would give."""

from collections.abc import Collection, Iterator

from app.diagnosis.explanation import Explanation
from app.job.process import Process
from app.report import Finding
from parsers.facts import Error, Fact, Stack, Wait


def twins_are_bystanders(explanation: Explanation, findings: Collection[Finding], count: int) -> bool:
    """Twins may wait in the group of all ranks, or be at work. Anything else is judged rank by rank."""
    run, states, verdict = explanation.analysis.run, explanation.analysis.states, explanation.verdict.cause
    models = [worker for worker in run.workers if worker.twins]
    alike = {process for model in models for process in (model, *model.twins)}
    return (
        len(alike) == len(models) + count
        and not (run.skew or run.groups.has_subgroups or run.facts(Stack) or run.facts.tagged("ras"))
        and not any(_is_telling(fact) for model in models for fact in model.facts)
        and all(line.speaker.task == model.rank for model in models for line in model.lines)
        and alike.isdisjoint([*verdict.culprits, *verdict.suspects, *states.ranks_that("failed", "died", "behind")])
        and all(_holds_all_or_none(set(ranks), models) for finding in findings for ranks in _rank_lists(finding))
    )


def _is_telling(fact: Fact) -> bool:
    """The analysis counts, or compares, those who report such a thing."""
    is_trouble = isinstance(fact, Error) and fact.handling != "mentioned" and fact.scope != "process"
    return is_trouble or fact.rank is not None or (isinstance(fact, Wait) and bool(fact.threatens or fact.missing))


def _rank_lists(finding: Finding) -> Iterator[list[int]]:
    yield finding.ranks
    yield from (camp.ranks for camp in (finding.comparison.camps if finding.comparison else ()))


def _holds_all_or_none(ranks: set[int], models: list[Process]) -> bool:
    """A list that was made from facts has only those who were read."""
    return all(model.twins[0].rank in ranks for model in models if model.rank in ranks)
