"""Which failures are the same bug (`fingerprint`), and which uploads show the very same event (`incident`)."""

import hashlib
from collections.abc import Iterable
from signal import SIGTERM

from app.analysis.model import Divergence
from app.catalogue.clues import Case, Clues
from app.catalogue.phases import phase_in
from app.diagnosis.explanation import Explanation
from app.job.run import Run
from app.job.wordings import wording_of
from parsers.facts import Error, Exit, Stop
from parsers.frames import Frame, user_frame

# Where these strike is chance.
_OF_THE_SURROUNDINGS = ("start-up", "transport", "hardware", "scheduler", "this site")
_RAISED_ANYWHERE = ("dataloader-worker-died",)
# A stack taken in these shows one instant of work that moves.
_MOVING = ("evaluating", "generating")
_IN_EVERY_SCRIPT = ("<module>", "main", "train", "run")
_MOST_WORDS = 12  # An error's later words are hints and dumps, which change with the library's version.


def fingerprint_of(explanation: Explanation) -> str:
    """Empty where the logs hold too little to tell this failure from others with its cause."""
    finding = explanation.verdict
    if finding.entry.family == "none":
        return ""
    traits = _traits(explanation, Case(finding.cause, explanation.analysis))
    return "" if traits is None else _digest([finding.entry.id, *sorted(set(traits))])


def incident_of(explanation: Explanation) -> str:
    """A dated failure is known by its deciding line, whichever other files came with it. Others need all lines."""
    finding, run = explanation.verdict, explanation.analysis.run
    cited = [fact.line for fact in finding.cause.node.facts[:1]] or [cite.line for cite in finding.wording.evidence[:1]]
    if not cited or cited[0].time is None:
        return _digest(sorted({line.text.rstrip() for line in run.lines}))
    event = [finding.entry.id, cited[0].text.rstrip(), cited[0].time]
    if finding.cause.node.kind != "outside":
        case = Case(finding.cause, explanation.analysis)
        event += [run.work.step, *sorted({str(clues.trail.frames) for clues in (*case.own, *case.peers)})]
    return _digest(event)


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def _traits(explanation: Explanation, case: Case) -> list[str] | None:
    finding, node, run = explanation.verdict, case.cause.node, case.run
    fact = next(iter(node.facts), None)
    occasion = [finding.wording.phase.replace("training", ""), finding.wording.sign]
    if finding.entry.id == "cuda-oom":
        return occasion
    if finding.entry.id == "host-oom":
        # The kernel kills whatever is largest, so its victim says nothing of what grew.
        return [*occasion, _script(run)] if any(occasion) or _script(run) else None
    if isinstance(fact, Stop):
        sender = f"{fact.details.get('reason', '')} {fact.signal or SIGTERM:d}" * (fact.tag != "time-limit")
        return [_script(run), sender, f"slow: {bool(run.lags)}"]
    if finding.entry.family in _OF_THE_SURROUNDINGS or finding.entry.id in _RAISED_ANYWHERE:
        return [_kind_of(fact, run)] if isinstance(fact, Error) else None
    places = [place for clues in case.own if (place := _place(clues))]
    if node.divergence:
        return _divergence(node.divergence, places, run)
    if isinstance(fact, Error):
        if fact.tag and not (places or _script(run)):
            return None
        return [_kind_of(fact, run), _particulars(fact, case), *(places or [_script(run)])]
    if isinstance(fact, Exit) and node.kind == "died":
        return [str(fact), *places] if any(clues.frame for clues in case.own) else None
    if node.kind == "left":
        return [_script(run), *places, _awaited(case)] if _script(run) or places else None
    # Where the victims waited says nothing of what kept them.
    is_of_victims = not case.cause.culprits and any(clues.trail.is_waiting for clues in case.own)
    return [*places, _awaited(case)] if places and not is_of_victims else None


def _kind_of(error: Error, run: Run) -> str:
    said = error.quote if error.tag else f"{error.type} {error.message}"
    words = wording_of(said, run.hosts).split()[:_MOST_WORDS]
    return f"{error.tag} {error.details.get('xid') or ' '.join(words)}"


def _particulars(error: Error, case: Case) -> str:
    """For a message that says nothing, its statement. For one that only announces a list, the list's first words."""
    if not error.message.strip():
        shown = error.frame_lines[:1]
    elif error.message.rstrip().endswith(":"):
        shown = [error.line]
    else:
        return ""
    below = case.run.line_below(shown[0]) if shown else None
    return " ".join(wording_of(below.body).split()[: 2 if error.message.strip() else None]) if below else ""


def _place(clues: Clues) -> str:
    """Its function and the call that it is stuck in; or else the words of its script that show where it was."""
    frames, is_stuck = clues.threads[-1].frames if clues.threads else (), not clues.case.is_a_failure
    phase, depth = phase_in(frames)
    if phase in _MOVING and is_stuck:
        frames = frames[depth:]
    if frame := user_frame(frames):
        inner = frames[: frames.index(frame)] if is_stuck and not clues.trail.is_waiting else ()
        called = next((each.function.rpartition(".")[2] for each in reversed(inner) if each.owner != "glue"), "")
        script = _script(clues.run) if frame.function in _IN_EVERY_SCRIPT else ""
        return f"{frame.file.rpartition('/')[2]} {_name(frame)} {called} {script}"
    line = clues.phase_line or (clues.last_line if clues.trail.is_alone and not clues.trail.is_waiting else None)
    return f"{wording_of(line.body, clues.run.hosts)} in {_script(clues.run)}" if line else ""


def _name(frame: Frame | None) -> str:
    """A stack gives the class, and a traceback does not."""
    return frame.function.rpartition(".")[2] if frame else ""


def _script(run: Run) -> str:
    """Scripts are told apart by how they word their progress."""
    return wording_of(run.work.halt.body, run.hosts) if run.work.halt else ""


def _awaited(case: Case) -> str:
    nodes = (cause.node for cause in (case.cause, *case.analysis.causes))
    wait = next((operation.first for node in nodes for operation in node.operations), None)
    return "" if wait is None else "barrier" if wait.is_barrier else wait.operation


def _divergence(divergence: Divergence, places: list[str], run: Run) -> list[str] | None:
    waits = [variant[0].wait for variant in divergence.variants]
    if not (places or any(wait.size for wait in waits)):
        return None
    members = sum(map(len, divergence.variants)) + len(divergence.named)
    is_of_a_subgroup = divergence.is_complete and members < (run.world.size or 0)
    calls = (" ".join([*wait.signature, _name(user_frame(wait.frames))]) for wait in waits)
    return [*calls, *places, f"subgroup: {is_of_a_subgroup}"]
