"""What a server remembers of a failure, in words: what was recorded of it, and whether it happened before."""

from typing import Protocol

from app.render.phrases import Answer
from app.wording import counted


class Recorded(Protocol):
    @property
    def fix(self) -> str | None: ...

    @property
    def cause(self) -> str | None: ...


class Repeats(Protocol):
    times: int
    same_job: int
    same_step: int
    retry_will_not_help: bool
    sent_before: bool

    @property
    def resolution(self) -> Recorded | None: ...


def remembered(own: Recorded | None, seen: Repeats | None, step: int | None) -> list[Answer]:
    earlier = seen.resolution if seen and not own else None
    found = [
        Answer("True cause", f"`{own.cause}`, by its owner's correction." if own and own.cause else ""),
        Answer("Fixed by", own.fix or "" if own else ""),
        Answer("Last fix", earlier.fix or "" if earlier else ""),
        Answer("Last cause", f"That failure was corrected to `{earlier.cause}`." if earlier and earlier.cause else ""),
        Answer("Seen before", _repeats(seen, step) if seen else ""),
    ]
    return [answer for answer in found if answer.text]


def _repeats(seen: Repeats, step: int | None) -> str:
    others = seen.times - seen.same_job
    which = "each time" if seen.same_step == seen.same_job else f"{seen.same_step} of them"
    at_one_step = f", {which} at step {step:,}" if step is not None and seen.same_step > 1 else ""
    sentences = [
        f"This job has failed this way {seen.same_job} times{at_one_step}." * (seen.same_job > 1),
        "A retry will not help." * seen.retry_will_not_help,
        f"{counted(others, 'other job')} failed the same way." * (others > 0),
        "These logs were sent before, and count once." * seen.sent_before,
    ]
    return " ".join(filter(None, sentences))
