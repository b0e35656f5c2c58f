"""What every request passes through: the path prefix, the checks, the headers, errors, the log and the metrics."""

import time
from http import HTTPMethod

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.service.logbook import log
from app.service.metrics import REQUEST_SECONDS, REQUESTS
from app.service.settings import ServerSettings
from app.web import pages
from app.web.bodies import IS_UPLOAD
from app.web.errors import as_refusal
from app.web.origins import check_host, check_origin
from app.web.rates import RateLimit

_HEADERS = {
    # plotly.js needs the inline styles, and the data: and blob: images.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FOR_PROGRAMS = ("/api/", "/healthz", "/metrics", "/openapi.json")
_ROUTINE = ("/static/", "/healthz", "/metrics")
_READS_PER_UPLOAD = 30
_LARGEST_FORM = 64 * 1024


def _inner_path(request: Request) -> str:
    return str(request.scope["path"].removeprefix(request.scope["root_path"]))


def answer_error(request: Request, error: Exception) -> Response:
    refusal = as_refusal(error)
    if _inner_path(request).startswith(_FOR_PROGRAMS):
        response: Response = JSONResponse({"error": {"code": refusal.code, "message": refusal.message}}, refusal.status)
    else:
        response = pages.error_page(request, refusal.status, refusal.message)
    response.headers.update(refusal.headers)
    return response


class Gate:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._writes = RateLimit(settings.rate_limit, "uploads")
        self._reads = RateLimit(settings.rate_limit * _READS_PER_UPLOAD, "requests")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started, status = Request(self._normalised(scope)), time.monotonic(), 0
        routine = _inner_path(request).startswith(_ROUTINE)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._admit(request, routine)
            await self._app(request.scope, _limited(request.scope, receive), send_with_headers)
        except Exception as error:
            if status:
                raise
            response = await run_in_threadpool(answer_error, request, error)
            await response(request.scope, receive, send_with_headers)
        finally:
            _record(request, status, time.monotonic() - started, quiet=routine)

    def _normalised(self, scope: Scope) -> Scope:
        """Some proxies take the prefix off and some leave it on."""
        prefix, path = self._settings.base_path, scope["path"]
        inner = path.removeprefix(prefix) if f"{path}/".startswith(f"{prefix}/") else path
        method = "GET" if scope["method"] == "HEAD" else scope["method"]  # The HTTP server drops the body.
        return {**scope, "root_path": prefix, "path": prefix + (inner or "/"), "method": method}

    def _admit(self, request: Request, routine: bool) -> None:
        check_host(request.headers, self._settings)
        check_origin(request.method, request.headers, self._settings)
        if self._settings.public and not routine:
            limit = self._writes if request.method in ("POST", "PUT") else self._reads
            limit.charge(request.client.host if request.client else "")


def _limited(scope: Scope, receive: Receive) -> Receive:
    """Starlette would write any size of form to disk, for anyone who can reach the sign-in page."""
    size = 0

    async def receive_little() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > _LARGEST_FORM and IS_UPLOAD not in scope:
            raise HTTPException(400, "The form is too large.")
        return message

    return receive_little


def _record(request: Request, status: int, seconds: float, quiet: bool) -> None:
    """By the route's pattern, because the path holds the id."""
    route = getattr(request.scope.get("route"), "path", "unmatched")
    method = request.method if request.method in HTTPMethod.__members__ else "other"
    REQUESTS.labels(method, route, status).inc()
    REQUEST_SECONDS.labels(route).observe(seconds)
    if not quiet or status >= 400:
        log("request", method=method, route=route, status=status, seconds=round(seconds, 3))
