from collections.abc import Iterator

from app.analysis import Analysis
from app.catalogue.advice import learn
from app.catalogue.entry import Wording, cite_any, remark
from app.wording import counted


@remark("recovered-by-restart", "The job recovered by restarting", "none")
def recovered_by_restart(analysis: Analysis) -> Iterator[Wording]:
    """An attempt failed, the launcher restarted the workers, and the job then finished. The failure is listed too."""
    run = analysis.run
    if run.is_a_restart and analysis.verdict.node.kind == "finish":
        yield Wording(
            summary=f"The job was started again {'once' if run.number == 1 else counted(run.number, 'time')}",
            evidence=cite_any(run.ending.finish),
            advice=[
                learn(
                    "Look at what ended the earlier attempt: "
                    "restarts hide faults, and each one costs the work since the last checkpoint."
                )
            ],
            why_not_cause="The last attempt finished.",
        )
