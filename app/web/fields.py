"""What an upload may say about itself, and what its owner may record of it."""

import re
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator
from pydantic_core import PydanticCustomError

from app.render.quoting import printable_lines
from app.service.settings import Duration
from app.storage.records import Fields
from parsers.secrets import mask_data, mask_text
from parsers.sources.intake import printable


class UploadFields(Fields):
    name: str | None = Field(None, max_length=200, description="The job's name.")
    tags: list[Annotated[str, StringConstraints(max_length=100)]] = Field(
        [], max_length=50, description="Repeatable, or separated by commas."
    )
    exit_code: int | None = Field(None, ge=-(2**31), lt=2**32, description="One that is not 0 rules out `healthy`.")
    ci_url: str | None = Field(None, max_length=2000, description="A link back to the CI run. Shown, never fetched.")
    run: str | None = Field(None, max_length=500, description="Uploads with the same key join one diagnosis.")
    parts: int | None = Field(None, ge=1, le=100_000, description="With `run`: how many uploads will come.")
    expires_in: Duration | None = Field(None, description="Seconds, or a length such as 90m, 12h, 7d or 4w.")
    baseline: str | None = Field(None, max_length=2000, description="A good run's id or link, to list what changed.")

    @field_validator("tags", mode="before")
    @classmethod
    def _split_tags(cls, given: Any) -> list[str]:
        tags = ",".join([given] if isinstance(given, str) else given).split(",")
        return [tag.strip() for tag in tags if tag.strip()]

    @field_validator("ci_url")
    @classmethod
    def _check_link(cls, url: str | None) -> str | None:
        if url and not (re.fullmatch(r"https?://\S+", url) and url.isprintable()):
            raise PydanticCustomError("url", "it must be an http or https address")
        return url

    @model_validator(mode="after")
    def _clean(self) -> Self:
        if (self.parts or 1) > 1 and not self.run:
            raise PydanticCustomError("parts", "parts: it needs a `run` key, by which the other parts can join")
        self.name, self.tags = self.name and printable(self.name), [printable(tag) for tag in self.tags]
        (self.name, self.tags, self.ci_url), _ = mask_data([self.name, self.tags, self.ci_url])
        return self


class ResolutionFields(Fields):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    fix: str | None = Field(None, max_length=2000, description="What fixed the job. Secrets in it are masked.")
    cause: str | None = Field(None, max_length=100, description="The true cause, by its id in the catalogue.")

    @field_validator("fix")
    @classmethod
    def _mask(cls, fix: str | None) -> str | None:
        return fix and mask_text("\n".join(printable_lines(fix)))[0]
