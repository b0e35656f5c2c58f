from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix
from app.catalogue.desync.busy import DELETE_THE_LOCK
from app.catalogue.entry import Cite, Wording, cite, entry
from app.catalogue.signs import Match, Sign
from app.catalogue.stalls import how_sure
from parsers.facts import Stack

_WHY = "A build that was killed has probably left its lock file behind, and nothing shows a rank building now"
_DELETE = "With no build running, delete the lock file. Running it again never helps."


def _the_wait(cause: Cause) -> Cite:
    first = cause.node.facts[0]
    frames = zip(first.frames, first.lines, strict=True) if isinstance(first, Stack) else ()
    locked = next((line for frame, line in frames if frame.role in ("build-lock", "file-lock")), None)
    return cite(locked, "It was waiting for the lock") if locked else cite(first, "Nothing followed this")


SIGNS = [
    Sign(
        shows="AITER waits for its baton",
        anywhere=r"waiting for baton release at (?P<lock>\S+)",
        phase="compiling",
        why=_WHY,
        fix=fix(_DELETE, "rm {lock}"),
    ),
    Sign(
        shows="FlashInfer waits for its lock",
        frame=r"flashinfer/jit",
        phase="compiling",
        why=_WHY,
        fix=fix(_DELETE, "find ~/.cache/flashinfer -name '*lock' -type f -delete"),
    ),
    Sign(
        shows="Megatron's fused kernels never load",
        line=r"compiling and loading fused kernels",
        phase="compiling",
        why=_WHY,
        fix=fix(_DELETE, "find megatron -path '*fused_kernels/build/lock' -delete"),
    ),
    Sign(
        shows="PyTorch names its extensions' folder, and builds nothing",
        given=r"Using (?P<folder>\S+) as PyTorch extensions root",
        when=lambda clues: Match([_the_wait(clues.case.cause)]),
        phase="compiling",
        why=_WHY,
        fix=fix(DELETE_THE_LOCK.text, "find {folder} -name lock -delete"),
    ),
]


@entry("build-lock-stale", "A build lock was left behind", "start-up", "fix-config", signs=SIGNS)
def build_lock_stale(cause: Cause, analysis: Analysis) -> Wording:
    """The ranks wait for the lock on an extension's build, and none of them is building it.

    PyTorch's lock is a plain file, which a build that is killed leaves behind. While one rank does build, the others
    rightly wait at the same place, and that is not this.
    """
    return Wording(
        summary="The job waited for an extension's build lock",
        detail=how_sure(cause, analysis),
        why=_WHY,
        phase="compiling",
        evidence=[_the_wait(cause)],
        advice=[DELETE_THE_LOCK],
        in_any_case=[fix("Give each job a `TORCH_EXTENSIONS_DIR` of its own, or build the extension beforehand.")],
    )
