"""The settings of `serve`, `worker` and `prune`, from RANKLANE_* variables."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, WithJsonSchema, field_validator, model_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.settings import PREFIX, AnalysisSettings

_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]+)?)([smhdw]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST = timedelta(days=36_500)


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip())
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > _LONGEST.total_seconds():
        raise PydanticCustomError("duration", "give seconds or a length such as 90m, 12h, 7d or 4w, up to 100 years")
    return timedelta(seconds=seconds)


def _positive_duration(value: object) -> timedelta:
    if not (length := value if isinstance(value, timedelta) else parse_duration(str(value))):
        raise PydanticCustomError("duration", "it must be longer than 0")
    return length


Duration = Annotated[
    timedelta,
    BeforeValidator(_positive_duration),
    WithJsonSchema({"type": "string", "pattern": f"^{_DURATION.pattern}$", "examples": ["7d"]}),
]


class ServerSettings(BaseSettings, AnalysisSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    data_dir: Path = Path("ranklane-data")
    database_url: SecretStr | None = None
    storage_url: str | None = None

    base_url: str | None = None
    token: SecretStr | None = None
    upload_token: SecretStr | None = None
    public: bool = False
    rate_limit: int = Field(10, gt=0)
    trusted_proxies: str = "127.0.0.1,::1"
    default_expiry: Duration | None = None
    notify: SecretStr | None = None

    workers: int = Field(2, ge=0)
    max_queue: int = Field(1000, gt=0)
    max_analysis_time: Duration = timedelta(minutes=30)
    max_analysis_memory: ByteSize = Field(ByteSize(4 * 1024**3), gt=0)

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(?:/[\w.~-]+)*/?", url, re.ASCII):
            raise PydanticCustomError("url", "give an address such as https://example.com/ranklane")
        return url and url.rstrip("/")

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.public and self.has_token:
            raise PydanticCustomError("mode", "a server is either public (RANKLANE_PUBLIC) or has a token, not both")
        if self.token and self.token == self.upload_token:
            raise PydanticCustomError("mode", "RANKLANE_UPLOAD_TOKEN must differ from RANKLANE_TOKEN")
        if self.public and self.notify and not self.base_url:  # A stranger would choose the host of the link.
            raise PydanticCustomError("mode", "on a public server, RANKLANE_NOTIFY needs RANKLANE_BASE_URL")
        return self

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.upload_token)

    @property
    def is_local(self) -> bool:
        return not self.public and not self.has_token

    @property
    def base_path(self) -> str:
        return urlsplit(self.base_url or "").path
