"""Loads a pickled or JSON dump as bounded plain data.

Refusing globals stops a pickle from running code, but not from exhausting the stack, memory or time inside the
unpickler. So dumps are loaded by this file run as a capped child process, and it imports only the standard library.
"""

import contextlib
import gc
import io
import json
import pickle
import resource
import signal
import struct
import sys
from collections import Counter
from typing import Any, NoReturn

HEADER = struct.Struct("<Q?")
CORRUPT_JSON = "it is corrupt or truncated JSON"
TOO_COSTLY = "it takes too much memory or time to load (a dump has 2 GiB and 20 s)"
_MEMORY_BYTES = 2 * 1024**3
_CPU_SECONDS = 20
_DEEPEST = 8
_MOST_VALUES = 2_000_000
_MOST_CHARACTERS = 64 * 1024**2
_FINISHED_KEPT_PER_GROUP = 8


class Unusable(Exception):
    """The file is skipped; the message says why."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise Unusable("it is a pickle that refers to Python objects, which are never loaded")


def essentials(dump: Any) -> dict[str, Any]:
    """The dump with only what explains a hang: its groups, its unfinished entries and each group's last few."""
    dump = {"entries": dump} if isinstance(dump, list) else dump
    entries = dump.get("entries", []) if isinstance(dump, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Unusable("it is not a Flight Recorder dump")
    if not ("pg_config" in dump or "pg_status" in dump or (entries and "profiling_name" in entries[0])):
        raise Unusable("it is not a Flight Recorder dump")
    finished: Counter[int] = Counter()
    kept = []
    for entry in reversed(_without_finished_parts(entries)):
        if entry.get("retired") and isinstance(group := entry.get("pg_id"), int):
            finished[group] += 1
            if finished[group] > _FINISHED_KEPT_PER_GROUP:
                continue
            if finished[group] > 1:
                entry = {key: value for key, value in entry.items() if key != "frames"}
        kept.append(entry)
    return {**dump, "entries": kept[::-1]}


def _without_finished_parts(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The parts of a batch, or of a composite collective, stay `scheduled` for ever. Its closing entry tells."""

    def key(entry: dict[str, Any], is_p2p: object) -> tuple[str, bool, str]:
        number = entry.get("p2p_seq_id" if is_p2p else "collective_seq_id")
        return str(entry.get("pg_id")), bool(is_p2p), str(number)

    closings = (
        e for e in entries if e.get("state") == "completed" and str(e.get("profiling_name")).endswith("coalesced")
    )
    closed = {key(entry, entry["profiling_name"] == "nccl:coalesced") for entry in closings}
    return [
        e for e in entries if e.get("state") == "completed" or e.get("retired") or key(e, e.get("is_p2p")) not in closed
    ]


def _check_bounds(data: object) -> None:
    """Shared references let a small pickle stand for an enormous tree."""
    level, values, characters = [data], 0, 0
    for _ in range(_DEEPEST):
        below: list[object] = []
        for value in level:
            if isinstance(value, str):
                characters += len(value)
            elif isinstance(value, dict | list | tuple):
                values += len(value)
                below += [*value, *value.values()] if isinstance(value, dict) else value
            if values > _MOST_VALUES or characters > _MOST_CHARACTERS:
                raise Unusable("it holds more data than any dump (2,000,000 values)")
        level = below
    if level:
        raise Unusable("it is nested more deeply than any dump")


def _answer(raw: bytes, is_the_recorders: bool) -> str:
    is_pickled = raw.startswith(b"\x80")
    try:
        dump = _PlainUnpickler(io.BytesIO(raw)).load() if is_pickled else json.loads(raw)
        dump = essentials(dump) if is_the_recorders else dump
        _check_bounds(dump)
        return json.dumps(dump)
    except Unusable as error:
        return json.dumps(str(error))
    except MemoryError:
        return json.dumps(TOO_COSTLY)
    except Exception:  # A corrupt pickle can raise nearly anything.
        return json.dumps("it is a corrupt or truncated pickle" if is_pickled else CORRUPT_JSON)


def _serve() -> None:
    """Answers each length-prefixed dump with a line of JSON: the dump, or a string that says what is wrong."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    gc.disable()
    while header := sys.stdin.buffer.read(HEADER.size):
        size, is_the_recorders = HEADER.unpack(header)
        raw = sys.stdin.buffer.read(size)
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        print(_answer(raw, is_the_recorders), flush=True)
        gc.collect()


if __name__ == "__main__":
    _serve()
