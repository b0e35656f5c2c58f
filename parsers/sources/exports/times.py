"""A record's time, from a date in any usual wording or a count since 1970 in any unit."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from dateutil import parser

_EPOCH = re.compile(r"[1-3]\d{9}((?:\d{3}){0,3})(?:\.\d{1,12})?")
_DATE = re.compile(r"(?=.*\b20\d\d)(?=.*\d:\d\d:\d\d).{14,48}")


class Time(NamedTuple):
    nanoseconds: int
    stamp: str  # In the record's own zone. One that gives none is taken for UTC.


def time_of(value: Any) -> Time | None:
    text = str(value)
    if match := _EPOCH.fullmatch(text):
        nanoseconds = int(Decimal(text).scaleb(9 - len(match[1])))
        return Time(nanoseconds, _stamp(datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC)))
    if not _DATE.fullmatch(text):
        return None
    try:
        is_iso = text[:4].isdigit() and text[-1] not in "CT"
        moment = datetime.fromisoformat(text) if is_iso else parser.parse(text.replace(" @", ""), ignoretz=True)
    except (ValueError, OverflowError):
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return Time(round(moment.timestamp() * 1e6) * 1000, _stamp(moment))


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
