"""A random-looking value near a telling name, whatever stands between them: a table's rule, an arrow, a new line."""

import re
from collections.abc import Iterator

from parsers.secrets.assignments import is_about_a_secret, name_around
from parsers.secrets.spans import REACH, Finder, Span

_PREFIX = rb"(?:[^\n]{0,120}?(?:\]:?|\d[:)]|Z|INFO|DEBUG) )??"  # Of a line: a rank, a label or a time.
_MARGIN = r"(?:[ \t|]|│)".encode()
_VALUE = rb"(?<![\w/.~$-])(?P<value>[A-Za-z0-9][\w+/.~=-]{15,4096}+)"
_NEXT = re.compile(
    rb"[^\w\n]{0,120}?(?:\r?\n%b(?:%b|\xe2\x94\x94|- |['\"]){0,200})??(?:(?:value|is)\W{1,6})?%b"
    % (_PREFIX, _MARGIN, _VALUE)
)
# After the rest of a sentence, or as the first entry under a heading.
_LATER = re.compile(rb"(?: [A-Za-z' ]{1,60}|(?<=s):\r?\n +[\w-]{1,40}): +['\"]?" + _VALUE)
_NEXT_ROW = re.compile(
    rb"%b*+\r?\n%b++((?=[\w+/=.~-]*?(?:\d|[a-z][A-Z]))[\w+/=.~-]{4,}+)(?=['\",]*%b*+\r?(?:\n|$))" % ((_MARGIN,) * 3)
)
_MIXED = re.compile(rb"(?=(?:\D*\d){2})(?=.*?[A-Za-z0-9]{12})(?=.*?[A-Za-z])|(?=(?:.*?[a-z][A-Z]){5})")
_PATH_OR_NAME = re.compile(rb".*\.[a-z]{2,11}$|(?:[a-z_-]+/){2}|\d{4}-\d\d-\d\d")
_TELLING = re.compile(
    r"(?:^|_)(?:\w*(?:password|passwd|passphrase|secrets?|apikey)|credentials?|api_keys|key|token|pwd)(?:_|$)"
)
_A_SERVICE = re.compile(rb"(?i)(?:wandb|comet|neptune|clearml|mlflow|openai|hub|api|auth|license|aws)\w*:\s*\n")
_IN_A_CONNECTION = re.compile(rb"(?:\{([^}\n]{1,200})\}|([^;\s\"']{1,200}))")
_PROXY = re.compile(rb"[\"']?[^\s:/@]{1,64}:(?!//|\[masked\])([^\s@]{1,200})@")


def _near(data: bytes, place: int) -> list[Span]:
    """`place` is inside a name, or just past it."""
    start, end, words = name_around(data, place - 1)
    if not _TELLING.search(words) or is_about_a_secret(words):
        return []
    found = _NEXT.match(data, end) or (None if "token" in words else _LATER.match(data, end))
    if not found or not _MIXED.match(value := found["value"][:200]) or _PATH_OR_NAME.match(value):
        return []
    # A store, a cache and a dictionary have keys too.
    if words == "key" and not (
        data.endswith((b"API ", b"api "), 0, start) or _A_SERVICE.search(data, max(start - 300, 0), start)
    ):
        return []
    return [Span(*found.span("value"))]


def further_rows(data: bytes, span: Span) -> Iterator[Span]:
    """The rest of a long value that a table or an indented log folded into its column."""
    end = span.end
    while span.end - span.start >= 16 and (row := _NEXT_ROW.match(data, end, span.end + REACH)):
        yield Span(*row.span(1), 0)
        end = row.end()


def _after(pattern: re.Pattern[bytes], data: bytes, place: int) -> list[Span]:
    found = pattern.match(data, place)
    return [Span(*found.span(found.lastindex or 0))] if found and not data.startswith(b"[masked]", place) else []


FINDERS = [
    *(
        Finder(b"(?i)" + word, _near)
        for word in (b"passw", b"passphrase", b"secret", b"credential", b"apikey", b"api_keys", b"_pwd")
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
