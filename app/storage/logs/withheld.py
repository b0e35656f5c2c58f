"""What a client that masks its logs tells of what it kept back. It travels as one more file of the upload."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from app.storage.logs.layout import Contents
from parsers.secrets import DIGEST, MOST_DIGESTS
from parsers.sources import Input, Problem

NAME = ".ranklane-withheld.json"
_MOST_PROBLEMS = 1000
_LARGEST = 4 * 1024**2


class Withheld(BaseModel):
    problems: list[Problem] = Field([], max_length=_MOST_PROBLEMS)
    masked_secrets: int = Field(0, ge=0, lt=2**31)
    digests: set[Annotated[str, Field(pattern=DIGEST)]] = Field(set(), max_length=MOST_DIGESTS)

    @classmethod
    def of(cls, contents: Contents) -> "Withheld":
        problems = sorted(contents.problems, key=lambda problem: problem.kind == "skipped")[:_MOST_PROBLEMS]
        return cls(problems=problems, masked_secrets=contents.masked_secrets, digests=contents.digests)


def set_apart(inputs: Sequence[Input]) -> tuple[Sequence[Input], Withheld]:
    if not inputs or inputs[-1].name != NAME:
        return inputs, Withheld()
    with inputs[-1].open() as file:
        try:
            return inputs[:-1], Withheld.model_validate_json(file.read(_LARGEST))
        except ValidationError:
            return inputs, Withheld()
