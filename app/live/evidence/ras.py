"""NCCL's own report on its communicators, from the RAS service that runs inside one of the job's ranks."""

import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from app.live.messages import reason
from app.live.programs import Unavailable
from app.live.ranks import Worker

_DEFAULT_PORT = 28028
_PATIENCE_SECONDS = 30
_LARGEST_REPORT = 16 * 1024**2
_OF_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_COUNT = re.compile(rb"launched up to operation (\d+)")


def save_ras_report(number: int, ranks: Sequence[Worker], folder: Path) -> None:
    """The plain report leaves out who is behind where those are many."""
    report, deadline = bytearray(), time.monotonic() + _PATIENCE_SECONDS
    try:
        with socket.create_connection(_address(ranks), timeout=_PATIENCE_SECONDS) as service:
            service.sendall(b"VERBOSE STATUS\n")
            while len(report) < _LARGEST_REPORT and time.monotonic() < deadline and (piece := service.recv(65536)):
                report += piece
    except OSError as error:
        if not report:
            raise Unavailable(f"the RAS service did not answer: {reason(error)}") from error
    (folder / f"ncclras-{number}.txt").write_bytes(report)


def ras_counts(number: int, folder: Path) -> list[bytes] | None:
    """A report gives counts only where ranks differ in them."""
    with suppress(OSError):
        return sorted(_COUNT.findall((folder / f"ncclras-{number}.txt").read_bytes()))
    return None


def _address(ranks: Sequence[Worker]) -> tuple[str, int]:
    """Only a socket of this job's is asked: the port may be another job's."""
    digits = next(filter(None, (rank.settings.get("NCCL_RAS_ADDR") for rank in ranks)), "").rpartition(":")[2]
    port = int(digits) if digits.isdecimal() else _DEFAULT_PORT
    for rank in ranks:
        with suppress(psutil.Error):
            for each in rank.process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and each.laddr.port == port:
                    return _OF_ANY_ADDRESS.get(each.laddr.ip, each.laddr.ip), port
    raise Unavailable(
        f"no rank of this job listens on port {port} (it takes NCCL 2.24, and a port of its own in NCCL_RAS_ADDR)"
    )
