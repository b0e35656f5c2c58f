"""Sets a job's profile against its baseline's."""

from collections.abc import Iterator
from itertools import islice

from app.changes.profile import Printed, Profile, place_of
from app.report import Baseline, Change, Finding, Report
from app.wording import listed, seconds

_MOST_CHANGES = 20
_MOST_LINES = 4
_MUCH_SLOWER = 1.25
_BY_SUSPICION: list[str] = ["transport", "version", "nccl", "world-size", "setting", "warning", "pace", "hosts", "line"]
# An excerpt of a good run has no verdict.
_GOOD = ("healthy", "inconclusive")
_HARMLESS = "The good run printed it too, so it is harmless."


def compared(report: Report, own: Profile, baseline: Profile) -> Report:
    values = [change for change in _values(own, baseline) if not _repeats_the_size(change, own)]
    # A newer script prints many more settings, and one that has another value says more than they do.
    one_sided = [each for each in values if each.kind == "setting" and None in (each.before, each.after)]
    found = [each for each in values if each.kind != "setting" or None not in (each.before, each.after)]
    found += [*_size(own, baseline), *_pace(own, baseline), *_hosts(own, baseline), *_lines(own, baseline)]
    is_on_a_new_host = not set(report.verdict.culprit_hosts) <= set(baseline.hosts)
    order = ["hosts"] * is_on_a_new_host + _BY_SUSPICION
    found.sort(key=lambda change: order.index(change.kind))
    first_line = sum(change.kind != "line" for change in found)
    found[first_line:first_line] = one_sided[:_MOST_LINES]
    left_out = len(found[_MOST_CHANGES:]) + len(one_sided[_MOST_LINES:])
    harmless = {wording for wording in own.lines if wording in baseline.lines} if baseline.cause in _GOOD else set()
    warnings = (line.line for wording, line in own.lines.items() if line.is_warning and wording in harmless)
    summary = Baseline(cause=baseline.cause, more_changes=left_out, harmless=list(islice(warnings, _MOST_CHANGES)))
    findings = [_marked(finding, own, harmless) for finding in report.findings]
    return report.model_copy(update={"changes": found[:_MOST_CHANGES], "baseline": summary, "findings": findings})


def _marked(finding: Finding, own: Profile, harmless: set[str]) -> Finding:
    """A note that sets ranks side by side is about their numbers, which a wording leaves out."""
    is_shared = [own.cited.get(place_of(line)) in harmless for line in finding.evidence]
    if finding.role == "note" and is_shared and all(is_shared) and not finding.comparison:
        return finding.model_copy(update={"harmless": True, "why_not_cause": _HARMLESS})
    return finding


def _values(own: Profile, baseline: Profile) -> Iterator[Change]:
    # A run that died early had not yet printed all that it would.
    mine = {value.source for value in own.values.values()} if own.last_step is not None else set()
    theirs = {value.source for value in baseline.values.values()}
    for name in {**own.values, **baseline.values}:
        before, after = baseline.values.get(name), own.values.get(name)
        either = after or before
        assert either
        if before.lasting != after.lasting if before and after else either.source in (theirs if after else mine):
            yield Change(
                what=name,
                kind=either.kind,
                before=before.text if before else None,
                after=after.text if after else None,
                before_line=before.line if before else None,
                after_line=after.line if after else None,
            )


def _repeats_the_size(change: Change, own: Profile) -> bool:
    return "world" in change.what.lower() and change.after in (None, str(own.world_size))


def _size(own: Profile, baseline: Profile) -> Iterator[Change]:
    if own.world_size and baseline.world_size and own.world_size != baseline.world_size:
        yield Change(what="world size", kind="world-size", before=str(baseline.world_size), after=str(own.world_size))


def _hosts(own: Profile, baseline: Profile) -> Iterator[Change]:
    gone, new = sorted(set(baseline.hosts) - set(own.hosts)), sorted(set(own.hosts) - set(baseline.hosts))
    # Logs that name only some of their hosts lack the others, which is no change.
    is_smaller = gone and (own.world_size or 0) < (baseline.world_size or 0)
    is_larger = new and (own.world_size or 0) > (baseline.world_size or 0)
    if own.hosts and baseline.hosts and ((gone and new) or is_smaller or is_larger):
        what = "hosts" if gone and new else "hosts added" if new else "hosts gone"
        yield Change(what=what, kind="hosts", before=listed(gone, 8) or None, after=listed(new, 8) or None)


def _pace(own: Profile, baseline: Profile) -> Iterator[Change]:
    if own.pace and baseline.pace and not 1 / _MUCH_SLOWER < own.pace / baseline.pace < _MUCH_SLOWER:
        yield Change(
            what="pace",
            kind="pace",
            before=f"{seconds(baseline.pace)} a step",
            after=f"{seconds(own.pace)} a step",
            before_line=baseline.pace_line,
            after_line=own.pace_line,
        )


def _lines(own: Profile, baseline: Profile) -> Iterator[Change]:
    new, gone = _only_in(own, baseline), _only_in(baseline, own)
    warnings = [line for line in new if line.is_warning]
    for line in warnings[:_MOST_LINES]:
        yield Change(what="new warning", kind="warning", before=None, after=line.line.quote, after_line=line.line)
    for line in [line for line in new if not line.is_warning][:_MOST_LINES]:
        yield Change(what="new line", kind="line", before=None, after=line.line.quote, after_line=line.line)
    for line in [line for line in gone if _had_its_turn(line, own, baseline)][:_MOST_LINES]:
        yield Change(what="line gone", kind="line", before=line.line.quote, after=None, before_line=line.line)


def _only_in(profile: Profile, other: Profile) -> list[Printed]:
    if not other.is_whole:
        return []
    return [line for wording, line in profile.lines.items() if wording not in other.lines and not line.is_told]


def _had_its_turn(line: Printed, own: Profile, baseline: Profile) -> bool:
    """A job that failed never got to its baseline's later lines."""
    if line.step is None or own.last_step is None:
        return False
    return line.step < min(own.last_step, baseline.last_step or 0)
