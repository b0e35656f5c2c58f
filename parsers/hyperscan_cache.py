"""Keeps compiled hyperscan databases in the user's cache, since compiling takes longer than most logs do."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import hyperscan

_NO_CACHE = (OSError, RuntimeError)  # The second is for a user who has no home.


def database_of(expressions: Sequence[bytes], ids: Sequence[int], flags: Sequence[int]) -> hyperscan.Database:
    """It has no scratch space of its own. The expressions end up on disk, so they must hold no secret."""
    name = sha256(repr((expressions, ids, flags)).encode()).hexdigest()[:32]
    # hyperscan refuses a file that is damaged, half-written, of another version, or for another node's CPU.
    with suppress(*_NO_CACHE, hyperscan.error), (_folder() / name).open("rb") as file:
        if os.fstat(file.fileno()).st_uid == os.geteuid():  # Another user's could switch masking off.
            return hyperscan.loadb(file.read(), hyperscan.HS_MODE_BLOCK)
    database = hyperscan.Database()
    database.compile(expressions=list(expressions), ids=list(ids), flags=list(flags))
    with suppress(*_NO_CACHE):
        _folder().mkdir(parents=True, exist_ok=True)
        (_folder() / name).write_bytes(hyperscan.dumpb(database))
    return database


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ranklane", "hyperscan")
