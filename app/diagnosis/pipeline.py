"""The one way through, for every door and every size."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from app.analysis import Analysis
from app.catalogue.site import Site, load_signatures
from app.changes import Profile
from app.diagnosis.attribution import Attribution
from app.diagnosis.explanation import Explanation, explain
from app.diagnosis.fingerprint import incident_of
from app.diagnosis.profiling import profile_of
from app.diagnosis.reporting import main_run, report_of
from app.diagnosis.twins import twins_are_bystanders
from app.job import job_of
from app.report import Report
from app.settings import AnalysisSettings
from parsers.parse import Parsed, Parser
from parsers.sources import Document, Intake, inputs_from_paths, read_documents


@dataclass(frozen=True)
class Context:
    """What the sender knows, and the logs may not say."""

    exit_code: int | None = None
    partial: bool = False  # More logs of this job are still to come.
    signatures: Path | None = None


@dataclass
class Diagnosis:
    report: Report
    analyses: list[Analysis]  # One for each run.
    main: Explanation  # Of the run that the verdict is about.

    @property
    def incident(self) -> str:
        return incident_of(self.main)

    @cached_property
    def profile(self) -> Profile:
        return profile_of(self.main, self.report)

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution.of(analysis.run for analysis in self.analyses)


def diagnose(documents: Iterable[Document], intake: Intake, context: Context | None = None) -> Diagnosis:
    """Raises `InputError` when there is nothing to read."""
    context = context or Context()
    site = load_signatures(context.signatures) if context.signatures else Site()
    with _collector_paused():
        parser = Parser(documents, intake, site.patterns)
        parsed = parser.parsed(with_twins=True)
        diagnosis = _diagnosis(parsed, intake, site, context)
        if not parsed.twins or twins_are_bystanders(diagnosis.main, diagnosis.report.findings, len(parsed.twins)):
            return diagnosis
        return _diagnosis(parser.parsed(), intake, site, context)


def _diagnosis(parsed: Parsed, intake: Intake, site: Site, context: Context) -> Diagnosis:
    job = job_of(parsed.lines, parsed.facts, context.exit_code, context.partial, parsed.twins)
    analyses = list(map(Analysis, job.runs))
    explanations = [explain(analysis, site.entries) for analysis in analyses]
    return Diagnosis(report_of(explanations, parsed, intake, job), analyses, main_run(explanations, job))


def diagnose_paths(paths: Sequence[str | Path], exit_code: int | None = None) -> Report:
    settings = AnalysisSettings.from_environment()
    intake = Intake(settings.limits)
    documents = read_documents(inputs_from_paths(paths), intake)
    return diagnose(documents, intake, Context(exit_code, signatures=settings.signatures)).report


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large job makes a million objects that all stay alive, and the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
