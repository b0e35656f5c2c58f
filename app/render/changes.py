"""What changed since the baseline, in words."""

from collections.abc import Iterator

from app.render.phrases import place
from app.report import Change, Report
from app.wording import code, counted

_MOST_HARMLESS = 5


def heading(report: Report) -> str:
    is_good = report.baseline is not None and report.baseline.cause == "healthy"
    return f"What changed since the {'good run' if is_good else 'baseline'}"


def nothing(change: Change) -> str:
    """For the side that has no value."""
    return "" if change.kind in ("line", "warning", "hosts") else "not printed"


def sentence(change: Change) -> str:
    sides = (nothing(change) if side is None else code(side or "''") for side in (change.before, change.after))
    return f"{change.what}: {' → '.join(filter(None, sides))}"


def places(change: Change) -> str:
    lines = (("then", change.before_line), ("now", change.after_line))
    found = ", ".join(f"{when} {place(line)}" for when, line in lines if line)
    return found and f"({found})"


def remarks(report: Report) -> Iterator[str]:
    if not (baseline := report.baseline):
        return
    if not report.changes:
        yield "The logs show no change."
    if baseline.more_changes:
        yield f"And {counted(baseline.more_changes, 'lesser change')}."
    if baseline.cause not in ("healthy", "inconclusive"):
        yield f"The baseline was no good run either ({baseline.cause})."
    for line in baseline.harmless[:_MOST_HARMLESS]:
        yield f"Harmless, since the good run printed it too: {code(line.quote)}"
