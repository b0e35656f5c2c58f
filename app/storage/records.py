"""What storage hands out and takes in. The API shows these, so a field may be added but never renamed or removed."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic_core import PydanticCustomError

from app.report import Verdict

Status = Literal["pending", "done", "failed"]

UNUSABLE = "unusable-input"
OVER_LIMIT = "limit-exceeded"


class Fields(BaseModel):
    """Values from a form or a query, where a blank means "not given"."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value != ""} if isinstance(given, dict) else given

    @field_validator("*")
    @classmethod
    def _refuse_nul(cls, value: Any) -> Any:
        if isinstance(value, str) and "\0" in value:  # PostgreSQL has no such text.
            raise PydanticCustomError("nul", "it must not hold a NUL character")
        return value


class Failure(BaseModel):
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="One line, for people.")


class Progress(BaseModel):
    stage: Literal["queued", "storing", "analysing"] = "queued"
    fraction: float = Field(0, description="Of the whole work, from 0 to 1.")


class Resolution(BaseModel):
    """What a person recorded of a failure."""

    fix: str | None = Field(description="What fixed the job.")
    cause: str | None = Field(description="The true cause, by its id in the catalogue.")
    recorded_at: datetime


class Diagnosis(BaseModel):
    """Everything about a diagnosis but its report."""

    id: str
    status: Status
    created_at: datetime
    expires_at: datetime | None
    name: str | None
    tags: list[str]
    exit_code: int | None
    ci_url: str | None
    parts: int | None = Field(description="How many uploads were announced.")
    parts_received: int
    partial: bool = Field(description="True until all announced parts have come.")
    progress: Progress | None = Field(description="Set while the status is `pending`.")
    error: Failure | None = Field(description="Set when the status is `failed`.")
    resolution: Resolution | None


class Entry(Diagnosis):
    """A line of the history."""

    verdict: Verdict | None
    world_size: int | None


class HistoryFilter(Fields):
    """Words match in any case."""

    model_config = ConfigDict(str_strip_whitespace=True)

    cause: str | None = Field(None, description="The verdict's, or the corrected one.")
    host: str | None = Field(None, description="A host that the job ran on.")
    tag: str | None = None
    name: str | None = Field(None, description="Part of the job's name.")
    fingerprint: str | None = Field(None, description="The `verdict.fingerprint` of a diagnosis.")
    since: date | None = Field(None, description="The first day, in UTC.")
    until: date | None = Field(None, description="The last day, in UTC.")
    page: int = Field(1, ge=1, le=1_000_000)
    per_page: int = Field(50, ge=1, le=200)


class HistoryPage(BaseModel):
    diagnoses: list[Entry] = Field(description="Newest first.")
    total: int
    page: int
    pages: int


class SeenBefore(BaseModel):
    """How often this failure has happened. Every count includes it, and counts the same logs once."""

    times: int = Field(description="Failures with this fingerprint.")
    same_job: int = Field(description="Those of them with this job's name; 1 if it has none.")
    same_step: int = Field(description="Those of this job that stopped at this step; 0 if the step is unknown.")
    retry_will_not_help: bool
    sent_before: bool = Field(description="An earlier upload showed this very failure.")
    resolution: Resolution | None = Field(description="The latest that another of them has, this job's first.")
    others: list[Entry] = Field(description="The newest few. Empty unless the caller may list.")


class HostFilter(Fields):
    days: int = Field(30, ge=1, le=36_500, description="How far back to look.")
    at_least: int = Field(2, ge=1, le=1_000_000, description="How often a host must be blamed to be in `exclude`.")


class BlamedHost(BaseModel):
    host: str
    times: int = Field(description="Separate incidents.")
    diagnoses: list[Entry] = Field(description="The newest few.")


class BlamedHosts(BaseModel):
    hosts: list[BlamedHost] = Field(description="The most often blamed first.")
    exclude: str = Field(description="The value for `sbatch --exclude`.")
