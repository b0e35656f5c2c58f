"""Who is asking, by bearer token, sign-in cookie or Unix user, and what they may do."""

import hmac
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from starlette.requests import Request

from app.service.running import Service
from app.service.settings import ServerSettings
from app.storage import sessions
from app.storage.diagnoses import StoredDiagnosis
from app.storage.errors import OUTAGES
from app.storage.tables import now
from app.web.errors import forbidden, token_needed
from app.web.peers import is_from_the_owner

Role = Literal["visitor", "uploader", "member"]

SESSION_COOKIE = "ranklane_session"
OWNER_COOKIE = "ranklane_owner"
SESSION_SECONDS = 30 * 86_400
_HOW_TO_SEND = "Sign in, or send it as `Authorization: Bearer TOKEN`."


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _tokens(service: Service) -> dict[Role, str]:
    settings = service.settings
    tokens: dict[Role, str] = {}
    if member := settings.token.get_secret_value() if settings.token else service.printed_token:
        tokens["member"] = member
    if settings.upload_token:
        tokens["uploader"] = settings.upload_token.get_secret_value()
    return tokens


def _session(token: str, name: str) -> str:
    """Proves that its holder knew the token, without being it. Changing the token ends every session."""
    return f"{name}.{hmac.new(token.encode(), f'session until {name}'.encode(), 'sha256').hexdigest()}"


def new_session(service: Service, given: str) -> str:
    for token in _tokens(service).values():
        if same(given.strip(), token):
            return _session(token, f"{int(time.time()) + SESSION_SECONDS}-{secrets.token_hex(8)}")
    raise token_needed("That is not this server's token.")


def _role_of_session(service: Service, cookie: str) -> Role | None:
    name = cookie.partition(".")[0]
    until = name.partition("-")[0]
    if not (until.isascii() and until.isdigit() and len(until) < 20 and int(until) > time.time()):
        return None
    role = next((role for role, token in _tokens(service).items() if same(cookie, _session(token, name))), None)
    with suppress(*OUTAGES):  # The page that reports an outage asks too.
        return None if role is None or sessions.has_ended(service.store, cookie) else role
    return None


def end_session(service: Service, cookie: str) -> None:
    if _role_of_session(service, cookie):
        sessions.end(service.store, cookie, now() + timedelta(seconds=SESSION_SECONDS))


@dataclass(frozen=True)
class Access:
    settings: ServerSettings
    role: Role
    bearer: str
    owner_cookie: str
    started_the_server: bool  # And it has no token set.

    @classmethod
    def of(cls, request: Request, service: Service) -> "Access":
        """It blocks."""
        scheme, _, value = request.headers.get("authorization", "").partition(" ")
        bearer = value.strip() if scheme.lower() == "bearer" else ""
        role = next((role for role, token in _tokens(service).items() if same(bearer, token)), None)
        role = role or _role_of_session(service, request.cookies.get(SESSION_COOKIE, "")) or "visitor"
        started = service.settings.is_local and is_from_the_owner(request)
        return cls(service.settings, role, bearer, request.cookies.get(OWNER_COOKIE, ""), started)

    @property
    def may_upload(self) -> bool:
        return self.settings.public or self.started_the_server or self.role != "visitor"

    @property
    def may_list(self) -> bool:
        return self.started_the_server or self.role == "member"

    def owns(self, diagnosis: StoredDiagnosis) -> bool:
        return self.role == "member" or any(same(t, diagnosis.delete_token) for t in (self.bearer, self.owner_cookie))

    def require_upload(self) -> None:
        if not self.may_upload:
            raise token_needed(f"Uploading needs this server's token. {_HOW_TO_SEND}")

    def require_list(self) -> None:
        if self.settings.public:
            raise forbidden("A public server lists nothing.")
        if self.role == "uploader":
            raise forbidden("The upload token can only upload.")
        if not self.may_list:
            raise token_needed(f"This needs the server's token. {_HOW_TO_SEND}")

    def require_owner(self, diagnosis: StoredDiagnosis) -> None:
        if not self.owns(diagnosis):
            message = "This needs the delete token that the first upload was given"
            if self.settings.token and self.role == "visitor" and not self.bearer:
                raise token_needed(f"{message}, or the server's token.")
            raise forbidden(f"{message}.")
