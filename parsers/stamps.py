"""Timestamps, read to the whole second: the digits after c10's seconds come from another clock, and order nothing."""

import re
from functools import lru_cache

import polars as pl

from parsers.lines import Stamp
from parsers.prefixes import for_polars

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_TIME = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"
_ZONE = r"(?P<zone>Z|[+-]\d\d:?\d\d)"
_FORMS = [
    rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d)[-/.月](?P<day>\d\d)日?[ T_:]{_TIME}(?:[.,]\d+)?{_ZONE}?",
    rf"[VIWEFC](?P<year>\d{{4}})?(?P<month>\d{{1,2}})(?P<day>\d\d) {_TIME}",
    rf"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d{{4}}),? {_TIME}",
    rf"(?P<month>\d\d)[-/](?P<day>\d\d)(?:/(?P<year>\d{{4}}))? {_TIME}",
    rf"(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d{{1,2}}) {_TIME}(?:\.\d+)?(?: (?:[A-Z]{{3,4}} )?(?P<year>20\d\d))?",
]
_COMPILED = [re.compile(form) for form in [*_FORMS, _TIME]]
_HEAD_CHARACTERS = 160


def stamp_text(head: pl.Expr, body: pl.Expr) -> pl.Expr:
    """A line's first timestamp, unless it is part of a sentence or a path, and so about something else."""
    stamp = for_polars("|".join(_FORMS))
    body = pl.when(body.str.contains(for_polars(_TIME))).then(body)  # This search is far cheaper than the next.
    upto = body.str.extract(rf'^(?:.*?[\s\[(|\]:>])??(?:(?:time|ts)="?)?(?:{stamp})', 0)
    is_prose = upto.str.contains(r"[a-z]{2} [a-z]{2}|(?i:date\b|built|created|modified|until)")
    own = pl.when(~is_prose & (upto.str.len_bytes() < _HEAD_CHARACTERS)).then(upto.str.extract(f"(?:{stamp})$", 0))
    bare = body.str.extract(for_polars(r"^\[?\d\d:\d\d:\d\d(?:[.,]\d+)?[\] ]"), 0).str.strip_chars("[] ")
    return pl.coalesce(head.str.extract(stamp, 0), own, bare).str.replace(r"(:[0-9]+)[.,][0-9]+", "${1}")


@lru_cache(maxsize=4096)
def parse_stamp(text: str) -> Stamp | None:
    match = next(filter(None, (form.fullmatch(text) for form in _COMPILED)), None)
    if not match:
        return None
    fields = match.groupdict()
    seconds = int(fields["hour"]) * 3600 + int(fields["minute"]) * 60 + int(fields["second"])
    if "month" not in fields:
        return Stamp(None, None, None, seconds)
    month = _MONTHS.index(fields["month"]) + 1 if fields["month"] in _MONTHS else int(fields["month"])
    day = int(fields["day"])
    if month > 12:
        month, day = day, month
    stamp = Stamp(int(fields["year"]) if fields["year"] else None, month, day, seconds, _zone(fields.get("zone")))
    return stamp if 1990 < (stamp.year or 2000) < 2200 and stamp.in_year(stamp.year or 2000) else None


def _zone(text: str | None) -> int | None:
    if text is None or text == "Z":
        return 0 if text else None
    return (-1 if text[0] == "-" else 1) * (int(text[1:3]) * 3600 + int(text[-2:]) * 60)
