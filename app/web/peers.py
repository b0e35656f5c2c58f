"""Whether a request comes straight from the user who started the server. Linux tells who owns each socket."""

import ipaddress
import os
import struct
from pathlib import Path

from starlette.requests import Request

from app.web.origins import is_loopback

_OF_A_PROXY = ("forwarded", "via", "x-real-ip", "x-forwarded-", "x-original-")
_ESTABLISHED = "01"  # A socket that is closing is listed as root's.


def is_from_the_owner(request: Request) -> bool:
    client, server = request.scope.get("client"), request.scope.get("server")
    if not (client and server and is_loopback(client[0])) or _was_forwarded(request):
        return False
    ends = _spellings(*client), _spellings(*server)
    for table in filter(Path.exists, map(Path, ("/proc/net/tcp", "/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[1] in ends[0] and row[2] in ends[1] and row[3] == _ESTABLISHED:
                return int(row[7]) == os.geteuid()
    return False


def _was_forwarded(request: Request) -> bool:
    """The owner may run the proxy too. One that adds no header keeps the outside name, or speaks HTTP/1.0."""
    has_headers = any(name.startswith(_OF_A_PROXY) for name in request.headers)
    return has_headers or not is_loopback(request.url.hostname or "") or request.scope["http_version"] == "1.0"


def _spellings(host: str, port: int) -> set[str]:
    """As the kernel's tables have it. An IPv6 socket may connect to an IPv4 address."""
    packed = ipaddress.ip_address(host).packed
    forms = [packed, bytes(10) + b"\xff\xff" + packed] if len(packed) == 4 else [packed]
    return {"".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", form)) + f":{port:04X}" for form in forms}
