"""Makes a run's `Profile`."""

from statistics import median

from app.catalogue.entry import cite
from app.changes import Profile
from app.changes.profile import place_of
from app.diagnosis.explanation import Explanation
from app.diagnosis.findings import evidence_of
from app.diagnosis.profiling.lines import Wordings
from app.diagnosis.profiling.nccl import nccl_values
from app.diagnosis.profiling.script import ScriptValues
from app.job.loops import distinct, round_of
from app.job.pacing import timed_windows
from app.job.wordings import wording_of
from app.report import Report


def profile_of(explanation: Explanation, report: Report) -> Profile:
    run, work = explanation.analysis.run, explanation.analysis.run.work
    wordings = Wordings(explanation.analysis)
    script = ScriptValues(run, wordings.start_up)
    windows = list(timed_windows(distinct(work.own_rounds)))
    cites = (cited for finding in explanation.findings for cited in finding.wording.evidence)
    return Profile(
        cause=report.verdict.cause,
        world_size=report.world_size,
        hosts=report.hosts,
        values=script.values | nccl_values(run),
        lines=wordings.printed(told=script.lines),
        is_whole=wordings.is_whole,
        cited={place_of(evidence_of(cited, run)): wording_of(cited.line.body, run.hosts) for cited in cites},
        last_step=round_of(work.halt).count if work.halt else None,
        pace=median(pace for _, pace in windows) if windows else None,
        pace_line=evidence_of(cite(work.halt), run) if work.halt else None,
    )
