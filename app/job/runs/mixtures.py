"""Finds logs that were read as one run although they show more than one, with nothing to part them by."""

from collections.abc import Iterator, Sequence

from app.job.index import group_by
from app.job.places import path_facts
from app.job.runs.attempt import Attempt
from app.job.runs.restarts import line_of
from parsers.facts import Error, Exit, Fact, Identity, Membership, Stop
from parsers.lines import Line


def mixed_sources(lines: Sequence[Line], facts: Sequence[Fact]) -> list[str]:
    rounds = [line for line in lines if line.round and line.round.loop.may_be_training]
    return [*_trees_of_no_launch(rounds, facts), *_appended_to(rounds, facts)] if rounds else []


def _trees_of_no_launch(rounds: Sequence[Line], facts: Sequence[Fact]) -> list[str]:
    """A --log-dir tree has trained, and yet the launchers failed before they had any worker."""
    said = [fact for fact in facts if fact.by == "launcher"]
    has_failed = any(isinstance(fact, Error) and fact.chain and fact.threatens == "joining" for fact in said)
    if not has_failed or any(isinstance(fact, Exit | Stop) and fact.pid for fact in said):
        return []
    paths = map(path_facts, dict.fromkeys(line.file for line in rounds))
    return list(dict.fromkeys(path.source for path in paths if path.attempt is not None))


def _appended_to(rounds: Sequence[Line], facts: Sequence[Fact]) -> Iterator[str]:
    """In a job's .out the ranks start again and the counter goes back, while the exits are in its .err."""
    ended = {fact.line.file for fact in facts if isinstance(fact, Exit) and not fact.is_clean}
    sources = {path_facts(file).source for file in ended}
    beside = (line for line in rounds if line.file not in ended and path_facts(line.file).source in sources)
    said = (fact for fact in facts if sources and isinstance(fact, Identity | Membership))
    by_file = {alike[0].line.file: alike for alike in group_by(said, lambda fact: fact.line.file)}
    for own in group_by(beside, lambda line: line.file):
        starts = by_file.get(own[0].file, [])
        attempt, has_restarted = Attempt(is_summarised=True), False
        for item in sorted([*own, *starts], key=lambda item: line_of(item).position):
            if attempt.repeats(item) and isinstance(item, Fact):
                has_restarted |= item.tag != "init" and item.line.position > own[0].position
            elif attempt.repeats(item) and has_restarted:
                yield own[0].file
                break
            attempt.add(item)
