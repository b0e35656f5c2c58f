"""A random-looking value near a telling name, whatever stands between them: a table's rule, an arrow, a new line."""

import re

from parsers.secrets.assignments import is_about_a_secret, name_around
from parsers.secrets.spans import Finder, Span

_PREFIX = rb"(?:[^\n]{0,120}?(?:\]:?|\d:|Z) )??"  # Of a line: a rank, a label or a time.
_NEXT = re.compile(
    rb"[^\w\n]{0,120}?(?:\r?\n%b[ \t'\"]*)??(?:(?:value|is)\W{1,6})?" % _PREFIX
    + rb"(?<![\w/.~$-])(?P<value>[A-Za-z0-9][\w+/.~=-]{15,4096}+)"
)
_MIXED = re.compile(rb"(?=(?:\D*\d){2})(?=.*?[A-Za-z0-9]{12})(?=.*?[A-Za-z])|(?=(?:.*?[a-z][A-Z]){5})")
_PATH_OR_NAME = re.compile(rb".*\.[a-z]{2,11}$|(?:[a-z_-]+/){2}|\d{4}-\d\d-\d\d")
_TELLING = re.compile(r"(?:^|_)(?:\w*(?:password|passwd|passphrase|secret|apikey)|credentials?|key|token|pwd)(?:_|$)")
_A_SERVICE = re.compile(rb"(?i)(?:wandb|comet|neptune|clearml|mlflow|openai|hub|api|auth|license|aws)\w*:\s*\n")
_IN_A_CONNECTION = re.compile(rb"(?:\{([^}\n]{1,200})\}|([^;\s\"']{1,200}))")
_PROXY = re.compile(rb"[\"']?[^\s:/@]{1,64}:(?!//|\[masked\])([^\s@]{1,200})@")


def _near(data: bytes, place: int) -> list[Span]:
    """`place` is inside a name, or just past it."""
    start, end, words = name_around(data, place - 1)
    found = _NEXT.match(data, end) if _TELLING.search(words) and not is_about_a_secret(words) else None
    if not found or not _MIXED.match(value := found["value"][:200]) or _PATH_OR_NAME.match(value):
        return []
    # A store, a cache and a dictionary have keys too.
    if words == "key" and not (
        data.endswith((b"API ", b"api "), 0, start) or _A_SERVICE.search(data, max(start - 300, 0), start)
    ):
        return []
    return [Span(*found.span("value"))]


def _after(pattern: re.Pattern[bytes], data: bytes, place: int) -> list[Span]:
    found = pattern.match(data, place)
    return [Span(*found.span(found.lastindex or 0))] if found and not data.startswith(b"[masked]", place) else []


FINDERS = [
    *(
        Finder(b"(?i)" + word, _near)
        for word in (b"passw", b"passphrase", b"secret", b"credential", b"apikey", b"_pwd")
    ),
    Finder(rb"(?i)key[^a-z]", lambda data, place: _near(data, place - 1)),
    Finder(
        rb"(?i)token[^a-z/][^a-z0-9]*(?:[a-z]|\d+[a-z/]|\d{9})",
        lambda data, place: _near(data, _token_end(data, place)),
    ),
    Finder(rb"(?i);pwd=", lambda data, place: _after(_IN_A_CONNECTION, data, place)),
    Finder(rb"(?i)proxy=", lambda data, place: _after(_PROXY, data, place)),
]


def _token_end(data: bytes, place: int) -> int:
    start = max(place - 200, 0)
    return start + data[start:place].lower().rfind(b"token") + len(b"token")
