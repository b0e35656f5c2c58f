"""`ranklane serve`"""

from contextlib import suppress
from typing import Annotated

import typer

from app.cli.errors import fail
from app.cli.serving import DataDir, server_settings


def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs RANKLANE_TOKEN or RANKLANE_PUBLIC.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    data_dir: DataDir = None,
) -> None:
    """Serve the web app and its API."""
    from app.service.logbook import start_logging
    from app.web.origins import is_loopback
    from app.web.server import Server, listen

    with server_settings(data_dir) as settings:
        if settings.is_local and not is_loopback(host):
            fail(f"to serve on {host}, set RANKLANE_TOKEN, or set RANKLANE_PUBLIC=true to let anyone upload")
        try:
            listener = listen(host, port)
        except OSError as error:
            fail(f"cannot listen on {host} port {port}: {error.strerror}")
        start_logging(settings)
        server = Server(settings)
    address = f"[{host}]" if ":" in host else host
    said = f"ranklane is serving at http://{address}:{listener.getsockname()[1]}{settings.base_path}"
    if token := server.service.printed_token:
        said += f"\nOnly you can upload and list. Anyone else needs this token, until it stops: {token}"
    typer.echo(said)
    with suppress(KeyboardInterrupt):
        server.run([listener])
