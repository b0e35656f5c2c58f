"""The text as its reader will see it: with no colours, and with the lines that a terminal broke made whole."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from parsers.escapes import ESCAPES
from parsers.secrets.spans import MASK, Span

_UNSEEN = rf"{ESCAPES}|#033\[[\d;]{{0,20}}m".encode()  # syslog spells the escape out.
_COLOURS = re.compile(_UNSEEN)
_WIDTHS = range(40, 500)
_GOES_ON = rb"(?![\r\n\[]|  |\+ |\d+: |\d{4}-\d\d-|[IWE]\d{4} )"
_WITH_A_SECRET = rb"(?=\S{0,40}?(?:\d|\w[A-Z])|.{0,80}?[A-Za-z0-9]{16})"


class View:
    """`data` without the matches of `unseen`."""

    def __init__(self, data: bytes, unseen: re.Pattern[bytes]) -> None:
        self._data, self._unseen = data, unseen
        self.text = unseen.sub(b"", data)

    def in_the_data(self, spans: list[Span]) -> list[Span]:
        if not spans:
            return []
        cuts = [match.span() for match in self._unseen.finditer(self._data)]
        removed = [0, *accumulate(end - start for start, end in cuts)]
        places = [start - before for (start, _), before in zip(cuts, removed, strict=False)]

        def back(offset: int) -> int:
            return offset + removed[bisect_right(places, offset)]

        return [row for span in spans for row in self._rows(back(span.start), back(span.end - 1) + 1, span.secrets)]

    def _rows(self, start: int, end: int, secrets: int) -> Iterator[Span]:
        for row in re.compile(rb"[^\r\n]+").finditer(self._data, start, end):
            yield Span(*row.span(), secrets)
            secrets = 0


def without_colours(data: bytes) -> View | None:
    return View(data, _COLOURS) if b"\x1b" in data or (b"#" in data and b"#033[" in data) else None


def unwrapped(data: bytes) -> View | None:
    """It joins whatever may have been broken. A wrong guess costs no more than one word masked."""
    rows = data.replace(b"\r\n", b"\n").split(b"\n")
    # An earlier pass may have made a row longer.
    width = max((len(row) for row in rows if row.isascii() and b"\r" not in row and MASK not in row), default=0)
    if width not in _WIDTHS:
        return None
    # Any log has one longest line.
    goes_on = _GOES_ON if sum(len(row) == width for row in rows) > 1 else _GOES_ON + _WITH_A_SECRET
    view = View(data, re.compile(rb"\r?\n(?:(?<=[^\r\n]{%d}\n)|(?<=[^\r\n]{%d}\r\n))%b" % (width, width, goes_on)))
    return view if len(view.text) < len(data) else None
