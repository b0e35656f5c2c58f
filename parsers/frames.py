"""A stack's frames: whose code each one is, and whether it is a call that waits for peers."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar

from parsers.lines import Line

Who = TypeVar("Who")

BACKWARD = "the backward pass"
_SYNCHRONISING = {"backward": BACKWARD, "synchronize": "synchronize"}
_UNNAMED = ("<listcomp>", "<dictcomp>", "<setcomp>")  # They stand on their caller's line.
_DISTRIBUTED_CALL = "a distributed call"

_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|/lib/python\d|^<|^(?:torch|lightning|pytorch_lightning|deepspeed|accelerate|tqdm|multiprocessing|"
    r"concurrent|logging|transformers|datasets|wandb|filelock|huggingface_hub|triton|lightning_\w+|requests|urllib3|http)/"
    r"|^(?:threading|queue|selectors|socket|ssl|subprocess|runpy|contextlib)\.py"
)
_DISTRIBUTED = re.compile(r"torch/(?:distributed/(?!elastic|run|launch)|nn/parallel/)")
_COLLECTIVE = re.compile(
    r"all_?reduce|all_?gather|reduce_scatter|all_?to_?all|monitored_barrier|barrier|broadcast|gather|scatter|reduce|recv|send"
    r"|init_process_group|destroy_process_group|new_group|verify_param"
)

# In any other library, only a whole name counts.
_ANY_COLLECTIVE = re.compile(r"_?(all_?reduce|all_?gather|reduce_scatter|all_?to_?all|barrier)(?:_\w{0,12})?")

Owner = Literal["user", "library", "loader", "torch", "glue"]
Role = Literal["", "rank-0-only", "build-lock", "file-lock", "jit", "build", "first-call", "save"]
_ROLES: dict[Role, re.Pattern[str]] = {
    "rank-0-only": re.compile(r"rank_zero\.py:.*wrapped_fn$"),
    "build-lock": re.compile(r"file_baton\.py:.*wait$"),
    "file-lock": re.compile(r"filelock/.*acquire$"),
    "jit": re.compile(r"flashinfer/jit/"),
    "build": re.compile(r":_?run_ninja(?:_build)?$"),
    "save": re.compile(r"(?<!load)[:._]state_dict$|[:._](?:save_(?:model|checkpoint|pretrained|state)|push_to_hub)$"),
    "first-call": re.compile(
        r"(?:nn/parallel/distributed|pynccl)\.py:.*__init__$|:_(?:verify_param|sync_module_states)"
    ),
}


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    owner: Owner
    collective: str = ""
    may_wait: str = ""  # A call that waits for collectives if any are in flight.
    role: Role = ""

    def __str__(self) -> str:
        return f"{self.function} ({self.file.rpartition('/')[2]}:{self.line})"


class Thread(NamedTuple):
    """Innermost frame first, with the line that shows each frame."""

    frames: Sequence[Frame]
    lines: Sequence[Line]
    name: str = ""
    is_loader: bool = False  # It is the main thread of one of the process's loader workers.


@lru_cache(maxsize=4096)
def frame(file: str, line: int, function: str) -> Frame:
    role: Role = next((role for role, place in _ROLES.items() if place.search(f"{file}:{function}")), "")
    if "/torch/" not in f"/{file}":
        is_glue = file.startswith("<") or "contextlib" in file
        is_library = _LIBRARY.search(file)
        named = _ANY_COLLECTIVE.fullmatch(function.rpartition(".")[2]) if is_library else None
        owner: Owner = "glue" if is_glue else "library" if is_library else "user"
        return Frame(file, line, function, owner, named[1] if named else "", role=role)
    name, is_distributed = function.rpartition(".")[2], _DISTRIBUTED.search(file)
    match = _COLLECTIVE.search(function) if is_distributed else None
    collective = "" if match is None else "DDP's constructor" if match[0] == "verify_param" else match[0]
    may_wait = _SYNCHRONISING.get(name, _DISTRIBUTED_CALL if is_distributed and name != "wrapper" else "")
    return Frame(file, line, function, "loader" if "utils/data/" in file else "torch", collective, may_wait, role)


def user_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame outside installed libraries; or else outside PyTorch."""
    named = [frame for frame in frames if frame.function not in _UNNAMED] or frames
    return next((frame for owner in ("user", "library") for frame in named if frame.owner == owner), None)


def collective_in(frames: Sequence[Frame]) -> str:
    """The collective in which the innermost frames stand."""
    return next((frame.collective for frame in _inside_torch(frames) if frame.collective), "")


def blocking_call(frames: Sequence[Frame]) -> str:
    """The collective, or the call that waits for one, in which the innermost frames stand."""
    return collective_in(frames) or next((frame.may_wait for frame in _inside_torch(frames) if frame.may_wait), "")


def keeping_others_waiting(shares: Mapping[Who, float]) -> list[Who]:
    """By the share of looks that found each in a collective."""
    slow = [who for who, share in shares.items() if share <= 0.3]
    waiting = [who for who, share in shares.items() if share >= 0.6]
    return slow if len(waiting) >= len(slow) else []


def has_role(frames: Sequence[Frame], role: Role) -> bool:
    return any(frame.role == role for frame in frames)


def waits_for_a_build(frames: Sequence[Frame]) -> bool:
    return has_role(frames, "build-lock") or (has_role(frames, "file-lock") and has_role(frames, "jit"))


def _inside_torch(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Or inside another library's collective, where the stack ends in one."""
    if frames and frames[0].owner == "library":
        return list(takewhile(lambda each: each.owner == "library", frames))
    return list(takewhile(lambda each: each.owner not in ("user", "library"), frames))


def call_site(frames: Sequence[Frame]) -> tuple[tuple[str, int], ...]:
    """Equal for processes that stand at the same place in the user's code, however it is installed on each host."""
    own = [frame for frame in frames if frame.owner == "user"]
    # Where all of the job is a library, the calls that lead into PyTorch are what differs.
    outer = own if len(own) > 1 else [frame for frame in frames if frame.owner in ("user", "library")]
    return tuple((frame.file.rpartition("/")[2], frame.line) for frame in outer)
