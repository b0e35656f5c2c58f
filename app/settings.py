"""The settings that every analysis obeys, from RANKLANE_* variables."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ByteSize, Field

from parsers.sources import Limits

PREFIX = "RANKLANE_"


class AnalysisSettings(BaseModel):
    max_bytes: ByteSize = Field(ByteSize(Limits.max_bytes), gt=0, description="Uncompressed bytes per diagnosis.")
    max_files: int = Field(Limits.max_files, gt=0, description="Files per diagnosis, archive members included.")
    max_depth: int = Field(Limits.max_depth, gt=0, description="How many archives may lie inside one another.")
    signatures: Path | None = Field(None, description="A TOML file of this site's own failure signatures.")

    @classmethod
    def from_environment(cls) -> Self:
        """Without pydantic-settings, whose import takes longer than a usual log's analysis."""
        given = {name.upper(): value for name, value in os.environ.items() if value}
        return cls.model_validate(
            {name: given[key] for name in cls.model_fields if (key := PREFIX + name.upper()) in given}
        )

    @property
    def limits(self) -> Limits:
        return Limits(int(self.max_bytes), self.max_files, self.max_depth)
