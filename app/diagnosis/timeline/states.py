"""What each worker was doing at the end, in a word and in a few."""

from dataclasses import dataclass
from typing import Literal

from app.catalogue.phases import PHASES
from app.catalogue.phrases import Who
from app.catalogue.stalls import nearest_operation
from app.diagnosis.explanation import Explanation
from app.job.clock import before
from app.job.process import Process
from app.report import LaneRole, LaneState
from parsers.facts import Error, Fact, Wait
from parsers.frames import user_frame


@dataclass(slots=True)
class LaneEnd:
    role: LaneRole
    state: LaneState
    doing: str
    end: str
    wait: Wait | None
    error: Fact | None
    verdict: str = ""
    unseen: Literal["absence", "wait"] | None = None  # What it did from the stall on, by its peers' account.
    missed: int | None = None  # The collective that it never issued.


class LaneEnds:
    def __init__(self, explanation: Explanation) -> None:
        self._analysis = analysis = explanation.analysis
        verdict = analysis.verdict
        self._roles: dict[Process, LaneRole] = dict.fromkeys(verdict.suspects, "suspect")
        self._roles |= dict.fromkeys(verdict.culprits, "culprit")
        self._absent = set(verdict.culprits if explanation.verdict.entry.id == "rank-absent" else ())
        self._failures = _failures(explanation)
        nearest = nearest_operation(analysis, list(self._absent)) if self._absent else None
        self._missed = nearest.first.sequence if nearest and not nearest.first.is_p2p else None
        self._ended_by_ranklane = bool(analysis.run.facts.tagged("ranklane"))
        self._verdict = _what_the_culprits_did(explanation)

    def of(self, worker: Process) -> LaneEnd:
        state = self._analysis.states.of[worker]
        wait = state.wait if state.state == "waiting" else None
        words, error = self._failures.get(worker, ("", None))
        if state.state == "failed" and isinstance(state.fact, Error):
            words, error = (words if state.fact.tag else "") or f"raised {state.fact.type or 'an error'}", state.fact
        lane_state, doing = self._state(worker, wait, words)
        ending = LaneEnd(self._roles.get(worker, "rank"), lane_state, doing, self._end(worker), wait, error)
        if ending.role == "culprit":
            ending.doing = "did not exit" if self._analysis.verdict.node.tag == "exit-hang" and not wait else doing
            ending.verdict = self._verdict or ending.doing
            is_shown = wait or worker.died or lane_state == "finished"
            ending.unseen, ending.missed = "absence" if lane_state == "absent" or not is_shown else None, self._missed
        elif self._absent and ending.role == "rank" and lane_state in ("stopped", "silent") and not worker.died:
            ending.unseen, ending.doing = "wait", "presumably waiting"
        return ending

    def _state(self, worker: Process, wait: Wait | None, failure: str) -> tuple[LaneState, str]:
        run, state = self._analysis.run, self._analysis.states.of[worker].state
        if failure:
            return "failed", failure
        if worker in self._absent:
            return "absent", self._absence(worker)
        if wait:
            return "waiting", "lost its connection" if wait.ended == "lost-peer" else f"waiting in {wait.what}"
        if worker.died and not self._ended_by_ranklane:
            return "failed" if state == "died" else "stopped", str(worker.exit)
        if state == "left" or worker.marks("finish") or (self._analysis.verdict.node.kind == "finish" and worker.lines):
            return "finished", "finished"
        if worker.exit or worker.signalled or (run.ending.stops and worker.lines):
            return "stopped", "stopped by its launcher" if worker.signalled else "stopped"
        if not worker.lines:
            return "no-output", "no output"
        if self._analysis.verdict.node.kind != "stall" or run.ending.quiet:
            return "silent", "no further output"
        is_at_work = run.work.halt is not None and not before(run.work.halt, worker.lines[0])
        is_at_work |= bool(run.last_all_clear)
        return ("running", "running when the log ends") if is_at_work else ("starting", "starting when the log ends")

    def _absence(self, worker: Process) -> str:
        fact, stack = self._analysis.states.of[worker].fact, self._analysis.states.stacks.get(worker)
        if isinstance(fact, Wait) and not fact.missing:
            return "GPU stopped"
        if stack and (frame := user_frame(stack.frames)):
            return f"in {frame}"
        return f"never issued #{self._missed}" if self._missed else "never arrived"

    def _end(self, worker: Process) -> str:
        if self._ended_by_ranklane and (worker.signalled or (worker.exit and worker.exit.signal)):
            return "ended by ranklane"
        if worker.exit:
            was_stopped = worker.signalled and worker.exit.signal and not worker.died
            return f"{worker.exit} from its launcher" if was_stopped else str(worker.exit)
        return "stopped by its launcher" if worker.signalled else ""


def _what_the_culprits_did(explanation: Explanation) -> str:
    """The summary without its subject, and what they were busy with instead."""
    finding = explanation.verdict
    summary, phase = finding.wording.summary, finding.wording.phase
    subjects = (f"{name} " for name in (str(Who(finding.cause.culprits)), *finding.cause.node.hosts))
    subject = next((subject for subject in subjects if summary.lower().startswith(subject.lower())), None)
    if subject is None:
        return ""
    is_busy = finding.entry.id == "rank-absent" and phase not in ("", "training")
    return summary[len(subject) :].partition(" while ")[0] + (f": still {PHASES[phase].doing}" if is_busy else "")


def _failures(explanation: Explanation) -> dict[Process, tuple[str, Fact | None]]:
    """A few words for what went wrong with each process that a cause is about, and the fact if it is an outside one."""
    words: dict[Process, tuple[str, Fact | None]] = {}
    for finding in reversed([finding for finding in explanation.findings if finding.cause.role == "cause"]):
        node, comparison = finding.cause.node, finding.wording.comparison
        if node.kind in ("outside", "failed", "died") or (node.kind == "silent" and node.tag == "peer-lost"):
            title = (
                finding.entry.title.removeprefix("A rank ").removeprefix("An ").removeprefix("A ").removeprefix("The ")
            )
            struck = finding.cause.culprits if node.kind == "outside" else [*node.processes, *finding.cause.culprits]
            if finding.entry.family != "none":
                words |= dict.fromkeys(struck, (title, node.facts[0] if node.kind == "outside" else None))
            if node.kind != "outside":
                unheard = set(finding.cause.culprits) - set(() if node.kind == "silent" else node.processes)
                words |= dict.fromkeys(unheard, ("stopped answering", None))
        if comparison and node.divergence and node.divergence.basis == "check":
            variants = comparison.variants[: len(node.divergence.variants)]
            verb = "had" if comparison.kind == "models" else "ran"
            words |= {
                process: (f"{verb} {variant.label}", None) for variant in variants for process in variant.processes
            }
    return words
