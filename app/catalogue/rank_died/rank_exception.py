from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.clues import Clues
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import IN_A_PHASE, errors_of, own_failure
from app.catalogue.phrases import who
from app.catalogue.signs import Sign
from app.wording import code, shortened
from parsers.facts import Error
from parsers.frames import user_frame


def _only_on_other_nodes(clues: Clues) -> bool:
    """Rank 0's node is in the logs, and none of its ranks raised it."""
    first, failed = clues.run.by_rank.get(0), clues.case.cause.culprits
    nodes = {process.host or process.place for process in failed}
    is_heard = first is not None and first.was_heard_of and bool(failed)
    return is_heard and first is not None and (first.host or first.place) not in nodes and not clues.run.work.rounds


def _came_back(clues: Clues) -> bool:
    previous, error, step = clues.run.previous, clues.error, clues.run.work.step
    if previous is None or error is None or step is None or previous.work.step != step:
        return False
    return any((other.type, other.message) == (error.type, error.message) for other in previous.facts(Error))


DAMAGED_CHECKPOINT = Sign(
    shows="A checkpoint cannot be read",
    line=r"PytorchStreamReader failed \w+|Ran out of input|data was truncated|unexpected EOF|HeaderTooSmall"
    r"|MetadataIncomplete",
    during=["restoring"],
    when=lambda clues: not clues.run.work.rounds,
    why="The checkpoint that the job tried to resume from is damaged, as one is whose save was cut short",
    fix=fix("Move that checkpoint aside, and resume from the one before it."),
    action="fix-config",
)
SIGNS = [
    DAMAGED_CHECKPOINT,
    Sign(
        shows="A file is missing, but not on the first node",
        line=r"FileNotFoundError.*",
        when=_only_on_other_nodes,
        why="The file is missing on {host} and not on rank 0's node, so the nodes probably do not share that folder",
        fix=fix("Put that folder on storage that all nodes share, or have each node write its own copy."),
        action="fix-config",
    ),
    Sign(
        shows="A module is missing, but not on the first node",
        line=r"(?:ModuleNotFound|Import)Error.*",
        when=_only_on_other_nodes,
        why="The import fails on {host} and not on rank 0's node, so their environments differ",
        fix=fix("Run the same image or environment on {host} as on the first node."),
        action="fix-config",
    ),
    Sign(
        shows="The data runs out before the steps do",
        line=r"\bStopIteration\b",
        phase="loading",
        why="{Who} asked for another batch{after}, and the data had run out",
        fix=fix("Train for no more steps than the data covers, or start the iterator again when it ends."),
    ),
    Sign(
        shows="The Hugging Face Hub is out of reach",
        line=r"couldn't connect to \S+ to load|LocalEntryNotFoundError|OfflineModeIsEnabled",
        phase="downloading",
        why="A file is not in the cache, and the job cannot download it",
        fix=fix("Download it before the job, into the `HF_HOME` that the job uses."),
        action="fix-config",
    ),
    Sign(
        shows="It is raised in a dataset",
        frame=r"_utils/fetch\.py",
        phase="loading",
        why="It was raised while {who} read a sample{after}",
        fix=fix("Log which sample fails{at}, and mend or remove that sample. No NCCL setting will help."),
    ),
    Sign(
        shows="",
        when=_came_back,
        why="The run before it raised the same{after}, so it is that step's data or code, and a restart will not help",
    ),
    *IN_A_PHASE,
]


@entry("rank-exception", "A rank raised an exception", "rank died", "fix-code", tags=["exception"], signs=SIGNS)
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
    return own_failure(
        cause, analysis, f"raised {code(shortened(f'{first.type}: {first.message}'.rstrip(': '), 90))}", advice
    )
