"""Recognises the JSON files that carry evidence."""

import re
from typing import Any, Literal

from parsers.sources.loader import DumpLoader
from parsers.sources.plain_data import Unusable

DumpFormat = Literal["recorder", "py-spy", "ras", "torchrun-error"]

_MOST_BARE_VALUES = 2_000_000
_TELLING_KEYS: dict[DumpFormat, bytes] = {
    "recorder": rb'"(?:profiling_name|pg_config|pg_status)"\s*:',
    "py-spy": rb'"owns_gil"\s*:',
    "ras": rb'"communicators(?:_count)?"\s*:',
    "torchrun-error": rb'\A\s*\{\s*"message"\s*:\s*\{\s*"message"|"py_callstack"\s*:',
}


def json_format(head: bytes) -> DumpFormat | None:
    if not re.match(rb'\s*(?:\[\s*)?\{\s*"', head):
        return None
    return next((name for name, key in _TELLING_KEYS.items() if re.search(key, head)), None)


def load_json(raw: bytes, dump_format: DumpFormat, loader: DumpLoader) -> Any:
    if dump_format == "ras":  # NCCL 2.28.7 and 2.28.9 leave a comma out where a rank is missing.
        raw = re.sub(rb'("nvml_dev": -?\d+)(\s+"status")', rb"\1,\2", raw)
    # Each value takes far more memory than its bytes, so those of a flat list are counted first.
    if raw.count(b",") > raw.count(b'"') + _MOST_BARE_VALUES:
        raise Unusable(f"it holds more bare values than any dump ({_MOST_BARE_VALUES:,})")
    return loader.load(raw, dump_format == "recorder")
