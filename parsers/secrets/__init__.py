"""Replaces secrets with `[masked]`. Line numbers stay, and what is masked is not masked again.

One scanner finds the places where a secret may begin, and Python looks only there. A secret is taken to be
shorter than `REACH`, which keeps the time linear and lets a stream be masked through a sliding window.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import hyperscan

from parsers.hyperscan_cache import database_of
from parsers.secrets import assignments, neighbours, private_keys, shapes, views
from parsers.secrets.known import DIGEST, MOST_DIGESTS, KnownValues, Secrets
from parsers.secrets.spans import MASK, REACH, Span

__all__ = [
    "DIGEST",
    "MASK",
    "MOST_DIGESTS",
    "Secrets",
    "StreamMasker",
    "mask_data",
    "mask_lines",
    "mask_text",
    "rules_version",
]

_FINDERS = [private_keys.FINDER, *shapes.FINDERS, *assignments.FINDERS, *neighbours.FINDERS]
_WINDOW_BYTES = 32 * REACH
_LARGEST_CAPTURE = 256 * 1024
_VALUES_COUNTED = 8
_per_thread = threading.local()


@cache
def rules_version() -> str:
    """It changes with any rule, which tells that logs masked earlier are due again."""
    return sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:12]


def mask_lines(data: bytes) -> tuple[bytes, int]:
    """The masked lines, and how many secrets they held."""
    # A few lines are an excerpt, which may be from the middle of a key.
    is_short, secrets = len(data) < _WINDOW_BYTES, Secrets()
    spans, values = _spans(data, is_short, secrets), secrets.values
    if any(data.count(value) > 1 for value in islice(values, _VALUES_COUNTED)) or len(values) > _VALUES_COUNTED:
        spans = _spans(data, is_short, secrets, KnownValues(secrets))
    return _covered(data, spans, 0, len(data)), sum(span.secrets for span in spans)


def mask_text(text: str) -> tuple[str, int]:
    data = text.encode(errors="surrogatepass")
    masked, count = mask_lines(data)
    return text if masked == data else masked.decode(errors="replace"), count


def mask_data(data: Any) -> tuple[Any, int]:
    """JSON-like data with its strings masked, and with them the values whose keys say secret."""
    # Nearly every dump is clean, and one scan shows that without a walk.
    if not _places(json.dumps(data).replace("\\t", " ").replace("\\n", "\n").encode()):
        return data, 0
    counts: list[int] = []
    return _masked_value(data, None, counts), sum(counts)


class StreamMasker:
    """Masks texts that come in chunks which end anywhere, in bounded memory. `count` adds up over all of them."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        """Those already in `secrets` are masked wherever they stand, and those that are found are added."""
        self.count = 0
        self._in_a_key = False
        self.secrets = secrets or Secrets()
        self._known = KnownValues(self.secrets)

    def masked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        pieces: list[bytes] = []
        held = done = 0
        for chunk in chunks:
            pieces.append(chunk)
            held += len(chunk)
            if held >= _WINDOW_BYTES:
                window = b"".join(pieces)
                text, stop = self._part(window, done, len(window) - REACH)
                yield text
                pieces, done = [window[stop - REACH :]], REACH
                held = len(pieces[0])
        if held > done:
            yield self._part(b"".join(pieces), done, held)[0]

    def without_known_values(self, data: bytes) -> bytes:
        """For JSON, whose strings are masked one by one."""
        spans = _joined(self._known.spans(data))
        self.count += len(spans)
        return _covered(data, spans, 0, len(data))

    def learn_from(self, unread: bytes) -> None:
        _spans(unread, False, self.secrets)

    def masked_name(self, name: str) -> str:
        masked, count = mask_text(name)
        self.count += count
        return self.without_known_values(masked.encode(errors="replace")).decode(errors="replace")

    def _part(self, window: bytes, start: int, stop: int) -> tuple[bytes, int]:
        """What lies outside `start` and `stop` is only context, but a secret that begins inside is taken whole."""
        found = _spans(window, self._in_a_key, self.secrets, self._known)
        spans = [span for span in found if span.end > start and span.start < stop]
        if spans and spans[0].start < start:
            spans[0] = Span(start, spans[0].end, 0)
        self._in_a_key = any(span.secrets == 0 for span in spans)
        self.count += sum(span.secrets for span in spans)
        stop = max(stop, spans[-1].end) if spans else stop
        return _covered(window, spans, start, stop), stop


@cache
def _scanner() -> hyperscan.Database:
    return database_of([finder.trigger for finder in _FINDERS], range(len(_FINDERS)), [0] * len(_FINDERS))


def _places(data: bytes) -> list[tuple[int, int]]:
    """Where each trigger ends, and whose it is."""
    if not hasattr(_per_thread, "scratch"):
        _per_thread.scratch = hyperscan.Scratch(_scanner())
    places: list[tuple[int, int]] = []
    _scanner().scan(data, lambda finder, _, end, *__: places.append((end, finder)), scratch=_per_thread.scratch)
    return places


def _spans(data: bytes, in_a_key: bool, secrets: Secrets, known: KnownValues | None = None) -> list[Span]:
    """In order, and apart from each other. What they hide is added to `secrets`."""
    if plain := views.without_colours(data):
        return _joined(plain.in_the_data(_spans_of_plain_text(plain.text, in_a_key, secrets, known)))
    return _spans_of_plain_text(data, in_a_key, secrets, known)


def _spans_of_plain_text(data: bytes, in_a_key: bool, secrets: Secrets, known: KnownValues | None) -> list[Span]:
    def found_in(text: bytes) -> list[Span]:
        spans = _found(text, in_a_key)
        for span in spans:
            if span.secrets:
                secrets.add(text[span.start : span.end])
        return spans + (known.spans(text) if known else [])

    spans = found_in(data)
    # A terminal holds little, and the search for its width is too slow for all of a large log.
    if (spans or len(data) < _LARGEST_CAPTURE) and (whole := views.unwrapped(data)):
        joined = whole.in_the_data(found_in(whole.text))
        spans += [span._replace(secrets=0) for span in joined] if in_a_key or b"PRIVATE KEY" in data else joined
    return _joined(spans)


def _found(data: bytes, in_a_key: bool) -> list[Span]:
    found: list[Span] = []
    reached = [0] * len(_FINDERS)  # No finder starts again inside what it has just found.
    for place, finder in sorted(_places(data)):
        in_a_key |= _FINDERS[finder] is private_keys.FINDER
        if place > reached[finder] and (spans := _FINDERS[finder].find(data, place)):
            spans += list(neighbours.further_rows(data, spans[-1]))
            found += spans
            reached[finder] = spans[-1].end
    return _joined(found + private_keys.stray_lines(data) if in_a_key else found)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start <= (last := joined[-1]).end:
            joined[-1] = Span(last.start, max(last.end, span.end), max(last.secrets, span.secrets))
        else:
            joined.append(span)
    return joined


def _covered(data: bytes, spans: list[Span], start: int, stop: int) -> bytes:
    starts = [start, *(span.end for span in spans)]
    stops = [*(span.start for span in spans), stop]
    return MASK.join(data[begin:end] for begin, end in zip(starts, stops, strict=True))


def _masked_value(value: Any, name: object, counts: list[int]) -> Any:
    if isinstance(value, dict):
        # py-spy's locals and Kubernetes' variables keep the name beside the value.
        names = dict.fromkeys(("value", "repr"), value.get("name"))
        return {
            _masked_value(key, None, counts): _masked_value(item, names.get(key, key), counts)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        # A command line keeps the flag before the value.
        flags = [item if isinstance(item, str) and item.startswith("--") else None for item in (None, *value)]
        return [_masked_value(item, flag or name, counts) for flag, item in zip(flags, value, strict=False)]
    if not isinstance(value, str):
        return value
    if isinstance(name, str) and assignments.is_secret(name.encode(errors="replace"), value.encode(errors="replace")):
        value, count = MASK.decode(), 1
    else:
        value, count = mask_text(value)
    counts.append(count)
    return value
