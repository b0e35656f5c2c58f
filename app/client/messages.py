"""What goes to the server beside the logs, and what comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from pydantic import BaseModel, ConfigDict

from app.render.memory import remembered
from app.render.quoting import printable
from parsers.secrets import mask_text
from parsers.sources import InputError

_MOST_CHANGES = 5


class UploadError(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(mask_text(printable(reason))[0])


@dataclass(frozen=True)
class Details:
    """The upload's fields, which the server checks."""

    name: str | None = None
    tags: Sequence[str] = ()
    exit_code: int | None = None
    ci_url: str | None = None
    run: str | None = None
    parts: int | None = None
    expires_in: str | None = None
    baseline: str | None = None

    def fields(self) -> Iterator[tuple[str, str]]:
        for field, value in asdict(self).items():
            yield from (
                (field, str(item)) for item in (value if field == "tags" else [value]) if item not in (None, "")
            )


class _FromAnyVersion(BaseModel):
    """The server may be newer than this client, so only the fields that are shown are checked, and the rest kept."""

    model_config = ConfigDict(extra="allow")


class Verdict(_FromAnyVersion):
    cause: str
    confidence: str
    action: str
    summary: str
    why: str = ""
    step: int | None = None


class Change(_FromAnyVersion):
    what: str
    before: str | None
    after: str | None


class Report(_FromAnyVersion):
    verdict: Verdict
    changes: list[Change] | None = None


class Resolution(_FromAnyVersion):
    fix: str | None = None
    cause: str | None = None


class SeenBefore(_FromAnyVersion):
    times: int
    same_job: int
    same_step: int
    retry_will_not_help: bool
    sent_before: bool = False
    resolution: Resolution | None = None


class Failure(_FromAnyVersion):
    message: str


class Progress(_FromAnyVersion):
    stage: str
    fraction: float


class Answer(_FromAnyVersion):
    id: str
    url: str
    status: str
    delete_token: str | None = None
    parts: int | None = None
    parts_received: int = 1
    progress: Progress | None = None
    error: Failure | None = None
    report: Report | None = None
    seen_before: SeenBefore | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.report.verdict if self.report else None

    @property
    def memory(self) -> list[str]:
        known = remembered(None, self.seen_before, self.verdict.step if self.verdict else None)
        return [printable(f"{each.heading}: {each.text}") for each in known]

    def as_text(self) -> str:
        """Safe in a job's output: it holds the link, but not the delete token."""
        lines = ["The logs are stored, and the analysis is still running."]
        if verdict := self.verdict:
            lines = [
                verdict.summary,
                *self.memory,
                *filter(None, [verdict.why]),
                f"{verdict.cause}, {verdict.confidence} confidence; action: {verdict.action}",
            ]
        for change in ((self.report and self.report.changes) or [])[:_MOST_CHANGES]:
            lines.append(f"Changed: {change.what}: {change.before or 'none'} -> {change.after or 'none'}")
        if self.parts and self.parts_received < self.parts:
            lines.append(f"Partial: {self.parts_received} of {self.parts} parts have come.")
        return "\n".join(map(printable, [*lines, self.url]))
