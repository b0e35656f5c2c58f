"""Puts the runs' explanations together as the report."""

from collections.abc import Sequence

from app import report
from app.catalogue import catalogue_version
from app.catalogue.frameworks import FRAMEWORKS, uses
from app.catalogue.phrases import ranks_of
from app.catalogue.versions import Versions
from app.diagnosis.caveats import caveats, clock_notes, launcher_note
from app.diagnosis.explanation import Explanation
from app.diagnosis.findings import reported
from app.diagnosis.fingerprint import fingerprint_of
from app.diagnosis.source import source_excerpt
from app.diagnosis.timeline import attempt_of
from app.diagnosis.training import training_of
from app.job import Job
from parsers.parse import Parsed
from parsers.secrets import mask_data
from parsers.sources import Intake

_OTHER_RUNS_LISTED = 5


def report_of(runs: Sequence[Explanation], parsed: Parsed, intake: Intake, job: Job) -> report.Report:
    main = main_run(runs, job)
    run = main.analysis.run
    findings = [reported(finding, run) for finding in main.findings]
    findings[0].source = source_excerpt(main.analysis, parsed.sources)
    for other in [other for other in runs if other is not main and other.verdict.entry.family != "none"][
        -_OTHER_RUNS_LISTED:
    ]:
        findings.append(
            _from_another_run(other, is_later=other.analysis.run.number > run.number, is_pasted=job.is_pasted)
        )
    findings[1:] = sorted(findings[1:], key=lambda finding: ["cause", "consequence", "note"].index(finding.role))
    files = [report.FileInfo(name=log.name, kind="log", bytes=log.bytes, lines=log.lines) for log in parsed.logs]
    files += (report.FileInfo(name=name, kind="dump", bytes=size, lines=None) for name, size in parsed.dumps.items())
    return report.Report(
        world_size=run.world.size,
        verdict=_verdict(main, job, intake),
        findings=findings,
        training=training_of(main),
        hosts=sorted(run.hosts),
        frameworks=[name for name in FRAMEWORKS if uses(run, name)],
        versions=Versions(run).stated,
        attempts=list(map(attempt_of, runs)),
        missing_ranks=ranks_of(worker for worker in run.workers if not worker.lines),
        clock_notes=clock_notes(run),
        year_known=job.year_known,
        files=files,
        file_problems=[
            report.FileProblem(name=mask_data(p.name)[0], kind=p.kind, reason=p.reason) for p in intake.problems
        ],
        masked_secrets=parsed.masked_secrets,
        catalogue_version=catalogue_version(),
    )


def main_run(runs: Sequence[Explanation], job: Job) -> Explanation:
    """The last, unless it only stumbled over what an earlier one left in the store. In a post, the worst."""
    if job.is_pasted:
        return max(reversed(runs), key=_how_bad)
    return next((run for run in reversed(runs) if run.verdict.entry.id != "stale-store"), runs[-1])


def _how_bad(run: Explanation) -> tuple[bool, ...]:
    """Of runs that show no fault, the one that never trained is the one that a post asks about."""
    entry = run.verdict.entry
    return (
        entry.id != "healthy",
        entry.id not in ("inconclusive", "job-cancelled"),
        entry.id == "inconclusive" and not run.analysis.run.work.rounds,
    )


def _from_another_run(other: Explanation, is_later: bool, is_pasted: bool) -> report.Finding:
    finding = reported(other.verdict, other.analysis.run)
    finding.role = "consequence" if is_later else "note"
    finding.why_not_cause = (
        "It ended a later attempt." if is_later else "It ended an earlier run, and the job was started again."
    )
    if is_pasted:
        finding.role, finding.why_not_cause = "note", "It is from another run that the post shows."
    return finding


def _verdict(main: Explanation, job: Job, intake: Intake) -> report.Verdict:
    finding, run = main.verdict, main.analysis.run
    culprits = ranks_of(finding.cause.culprits)
    return report.Verdict(
        cause=finding.entry.id,
        confidence="low" if finding.entry.id == "inconclusive" or job.unordered else finding.cause.confidence,
        action=finding.action,
        summary=finding.wording.summary,
        why=f"{finding.wording.why}." if finding.wording.why else "",
        phase=finding.wording.phase,
        detail=finding.wording.detail,
        culprit_ranks=culprits,
        culprit_hosts=list(finding.cause.node.hosts),
        suspect_ranks=sorted(set(ranks_of(finding.cause.suspects)) - set(culprits)),
        launcher_note=launcher_note(main.analysis),
        caveats=list(caveats(main.analysis, job, intake)),
        attempt=run.number,
        step=run.work.step,
        fingerprint=fingerprint_of(main),
    )
