"""The words that the terminal, Markdown and the page have in common."""

import re
from typing import NamedTuple

from app.report import (
    Action,
    Advice,
    AdviceKind,
    Camp,
    Confidence,
    Evidence,
    Finding,
    Moment,
    Report,
    Role,
    SourceExcerpt,
    Training,
    Verdict,
    WaitLink,
)
from app.wording import code, counted, day_and_time, duration, listed, name_ranks, rank_ranges, sentence

ACTIONS: dict[Action, str] = {
    "fix-code": "fix the code",
    "fix-config": "fix the configuration",
    "retry": "run it again",
    "replace-node": "replace the node",
    "collect-evidence": "collect more evidence",
    "none": "nothing to do",
}
CONFIDENCES: dict[Confidence, str] = {
    "high": "The logs prove it.",
    "medium": "The logs point to it, but part of it is inferred.",
    "low": "The best reading of little evidence.",
}
_KINDS_OF_ADVICE: dict[AdviceKind, str] = {"fix": "Fix", "workaround": "Try", "learn": "Find out"}
_UNSAFE = {
    "unfinished": "nothing shows that it was written whole",
    "after-nan": "it was saved after the loss went NaN",
    "unreadable": "the job could not read it",
}
_VAGUE_SECONDS = 300
_LANES_DATED = 64
_AFTER_THE_WORK = ("healthy", "exit-hang")


def tone(verdict: Verdict) -> str:
    return verdict.cause if verdict.cause in ("healthy", "inconclusive") else "failed"


def file_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5 or unit == "GB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if size < 10 and unit != "bytes" else f"{size:,.0f} {unit}"


def job_facts(report: Report) -> list[str]:
    """Such as `64 ranks on 8 hosts`, `NCCL 2.21.5`, `3 files, 48 MB`."""
    ranks = counted(report.world_size, "rank") if report.world_size else ""
    hosts = counted(len(report.hosts), "host") if report.hosts else ""
    facts = [
        " on ".join(filter(None, [ranks, hosts])),
        counted(len(report.attempts), "attempt") if len(report.attempts) > 1 else "",
        *report.frameworks,
        *(f"{name} {version}" for name, version in report.versions.items()),
        f"{counted(len(report.files), 'file')}, {file_size(sum(file.bytes for file in report.files))}",
    ]
    return list(filter(None, facts))


class Answer(NamedTuple):
    heading: str
    text: str
    command: str | None = None


def answers(report: Report) -> list[Answer]:
    """What every form of the report says right after what happened: why, the fix, and where to resume."""
    verdict, lead = report.verdict, lead_finding(report)
    first = next(iter(advice_of(lead)), None) if lead else None
    has_nan = report.training is not None and report.training.nan_since_step is not None
    on_the_way = ("slow-rank", "slowed-down", *(["loss-nan"] if has_nan else []))
    earlier = (f"{f.summary}." for f in report.findings[1:] if f.id in on_the_way and f.attempt == verdict.attempt)
    found = [
        Answer("Why", verdict.why),
        Answer(_KINDS_OF_ADVICE[first.kind], first.text, first.command) if first else Answer("", ""),
        Answer("Checkpoint" if verdict.cause in _AFTER_THE_WORK else "Resume", _where_to_resume(report)),
        Answer("Also", " ".join(summary for summary in earlier if summary != verdict.why)),
    ]
    return [answer for answer in found if answer.text]


def _where_to_resume(report: Report) -> str:
    training, is_done = report.training, report.verdict.cause in _AFTER_THE_WORK
    if training is None:
        return ""
    unsafe = ""
    if training.unsafe_reason:
        unsafe = f" Do not use {_checkpoint(training.unsafe_checkpoint or '')}: {_UNSAFE[training.unsafe_reason]}."
    if training.checkpoint:
        step = training.checkpoint_step
        of_step = "" if step is None or f"step {step}" in training.checkpoint else f", of step {step:,}"
        where = f"{'' if is_done else 'from '}{_checkpoint(training.checkpoint)}{of_step}"
        return f"{sentence(where)}.{_loss(training)}{unsafe}"
    if unsafe:
        return f"The logs show no sound checkpoint.{unsafe}"
    return "" if is_done or report.verdict.step is None else "The logs show no checkpoint."


def _checkpoint(name: str) -> str:
    """Some logs give it no name."""
    return f"the checkpoint of {name}" if re.match(r"(?:step|epoch|line) \d+(?:$| of )", name) else code(name)


def _loss(training: Training) -> str:
    hours = training.lost_gpu_hours or 0
    cost = f", or {hours:,.{1 if hours < 100 else 0}f} GPU-hours" if hours >= 0.1 else ""
    return f" That loses {duration(training.lost_seconds)}{cost}." if training.lost_seconds else ""


def when(report: Report) -> str:
    """Such as `Stopped at step 240, 7 April 05:26`, by the logs' own clock."""
    verdict = report.verdict
    attempt = next((attempt for attempt in report.attempts if attempt.number == verdict.attempt), None)
    if attempt is None:
        return ""
    stop = attempt.stall if verdict.cause != "loss-nan" else None
    verb = "Finished" if verdict.cause in _AFTER_THE_WORK else "Stopped" if stop else "The logs end"
    reached = next((moment.label for moment in attempt.course if moment.kind == "last-progress"), "")
    step = "" if verdict.step is None else f" at {reached or f'step {verdict.step:,}'}"
    # With no time for the stop itself, only what came after it can date it.
    lanes = [*attempt.lanes[:_LANES_DATED], *attempt.lanes[-2:]]
    later = [
        m.time for lane in lanes for m in lane.moments if m.time and m.kind in ("timeout", "error", "exit", "finish")
    ]
    if stop and stop.time is not None:
        earliest, latest = stop.between or (0, 0)
        time, nearness = stop.time, "about " * (latest - earliest > _VAGUE_SECONDS)
    elif attempt.timed and attempt.course and not stop:
        time, nearness = attempt.course[-1].time or 0, ""
    elif later and not (stop and verb == "Finished"):
        time, nearness = min(later), "by "
    else:
        return verb + step if step else ""
    return f"{verb}{f'{step},' if step else ':' * (not nearness)} {nearness}{day_and_time(time, report.year_known)}"


def who(report: Report) -> list[tuple[str, str]]:
    """Those whom the verdict points at, as (heading, names)."""
    verdict = report.verdict
    named = [
        ("Culprit", verdict.culprit_ranks and _ranks_with_place(report, verdict.culprit_ranks)),
        ("Suspect", verdict.suspect_ranks and _ranks_with_place(report, verdict.suspect_ranks)),
        ("Faulty host", listed(verdict.culprit_hosts)),
    ]
    return [(heading, names) for heading, names in named if names]


def _ranks_with_place(report: Report, ranks: list[int]) -> str:
    wanted = set(ranks)
    attempts = [attempt for attempt in report.attempts if attempt.number == report.verdict.attempt]
    lanes = [lane for attempt in attempts for lane in attempt.lanes if lane.rank in wanted]
    hosts = {lane.host for lane in lanes}
    host = hosts.pop() if len(hosts) == 1 else None
    gpu = lanes[0].gpu if len(lanes) == 1 else None
    return name_ranks(ranks) + (f" on {host}" if host else "") + ("" if gpu is None else f", GPU {gpu}")


def lead_finding(report: Report) -> Finding | None:
    """The finding behind the verdict. A healthy job may have none."""
    return next((found for found in report.findings[:1] if found.id == report.verdict.cause), None)


def other_findings(report: Report, role: Role) -> list[Finding]:
    lead = lead_finding(report)
    return [finding for finding in report.findings if finding.role == role and finding is not lead]


def advice_of(finding: Finding) -> list[Advice]:
    return finding.advice or [Advice(kind="fix", text=remedy) for remedy in finding.remedies]


def place(source: Evidence | Moment) -> str:
    record = f" ({source.record})" if isinstance(source, Evidence) and source.record else ""
    return f"{source.file}" if source.line is None else f"{source.file}:{source.line}{record}"


def numbered_source(source: SourceExcerpt) -> list[tuple[str, bool]]:
    """Each line with its number, and whether it is the frame's."""
    width = len(str(source.first_line + len(source.lines)))
    numbered = enumerate(source.lines, source.first_line)
    return [
        (f"{'>' if n == source.line else ' '} {n:{width}}  {text}".rstrip(), n == source.line) for n, text in numbered
    ]


def camp_members(camp: Camp) -> str:
    unknown = camp.count - len(camp.ranks)
    known = f"rank{'s' * (len(camp.ranks) > 1)} {rank_ranges(camp.ranks, most=4)}" if camp.ranks else ""
    return " and ".join(filter(None, [known, f"{counted(unknown, 'process')} of unknown rank" if unknown > 0 else ""]))


def wait_sentence(link: WaitLink) -> str:
    waiting = name_ranks(link.waiting) if link.waiting else "some ranks"
    group = f" ({link.group})" if link.group else ""
    target = f" for {name_ranks(link.waiting_for)}" if link.waiting_for else ""
    return sentence(f"{waiting} waited in {link.operation}{group}{target}")


def input_notes(report: Report, most: int = 10) -> list[str]:
    """What was skipped, cut short, missing, corrected or masked."""
    notes = [f"{sentence(item.kind)} `{item.name}`: {item.reason}" for item in report.file_problems[:most]]
    if left := len(report.file_problems[most:]):
        notes.append(f"{counted(left, 'more file')} skipped or truncated; the JSON report lists them.")
    if report.missing_ranks:
        notes.append(f"No line could be traced to {name_ranks(report.missing_ranks)}.")
    notes += report.clock_notes
    if report.masked_secrets:
        notes.append(f"{counted(report.masked_secrets, 'secret')} masked.")
    return notes
