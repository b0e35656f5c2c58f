from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import errors_of, own_failure
from app.catalogue.phrases import code, who, without_numbers
from app.wording import shortened
from parsers.facts import Error
from parsers.frames import user_frame


@entry("rank-exception", "A rank raised an exception", "rank died", "fix-code", tags=["exception"])
def rank_exception(cause: Cause, analysis: Analysis) -> Wording:
    """A Python exception that is not a distributed error ended a rank first.

    Its peers then lose their connections or time out, often more loudly. An exception that the rank outlived is no
    cause, and one that every rank raises blames none of them.
    """
    first = errors_of(cause)[0]
    frame = user_frame(first.frames)
    advice = [fix(f"Fix the {first.type}{f' at `{frame}`' if frame else ''}. No NCCL setting will help.")]
    others = (error for error in analysis.run.facts(Error) if error.type == first.type)
    is_theirs_alone = set(map(analysis.run.process_of, others)) <= set(cause.culprits)
    if cause.culprits and is_theirs_alone:
        differs = "so look at what differs there: its share of the data, its host, or a branch on the rank"
        advice.append(learn(f"In these logs only {who(cause.culprits)} raised it, {differs}."))
    if cause.suspects and not cause.culprits and cause.node.processes[0].kind == "worker":
        gave_up = "which neither raised it nor said more: the others may have given up waiting"
        advice = [learn(f"Look first at {who(cause.suspects)}, {gave_up}."), fix(f"Otherwise fix the {first.type}.")]
    wording = own_failure(
        cause, analysis, f"raised {code(shortened(f'{first.type}: {first.message}'.rstrip(': '), 90))}", advice
    )
    wording.signature = f"{first.type} {frame.function if frame else without_numbers(first.message)}"
    return wording
