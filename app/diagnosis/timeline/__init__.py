"""A run as the report's attempt: when the trouble began, the job's course and curves, and a lane for each process."""

from app.diagnosis.explanation import Explanation
from app.diagnosis.timeline.course import Courses
from app.diagnosis.timeline.curves import curves_of
from app.diagnosis.timeline.lanes import lanes_of
from app.diagnosis.timeline.moments import Moments
from app.diagnosis.timeline.onset import Onset
from app.diagnosis.timeline.ruler import Ruler
from app.report import Attempt


def attempt_of(explanation: Explanation) -> Attempt:
    run = explanation.analysis.run
    ruler = Ruler(run)
    onset, courses = Onset(explanation, ruler), Courses(explanation.analysis, ruler)
    return Attempt(
        number=run.number,
        cause=explanation.verdict.entry.id,
        summary=explanation.verdict.wording.summary,
        timed=ruler.is_timed,
        stall=onset.stall,
        lanes=lanes_of(explanation, Moments(explanation, ruler, onset, courses)),
        is_restart=run.is_a_restart and not (run.previous and run.previous.ending.finish),
        course=courses.of_the_job(onset),
        curves=curves_of(run, ruler),
    )
