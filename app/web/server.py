"""Puts the application on a socket."""

import socket
from types import FrameType

import uvicorn

from app.service.running import Service
from app.service.settings import ServerSettings
from app.web.app import create_app

_SECONDS_TO_FINISH = 10


def listen(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server((str(address[0]), port), family=family, backlog=2048)


class Server(uvicorn.Server):
    def __init__(self, settings: ServerSettings) -> None:
        app = create_app(settings)
        self.service: Service = app.state.service
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,  # It would show link ids.
                server_header=False,
                ws="none",
                forwarded_allow_ips=settings.trusted_proxies,
                timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            )
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.service.closing.set()  # Whoever waits for an analysis gets a 202 now.
        super().handle_exit(sig, frame)
