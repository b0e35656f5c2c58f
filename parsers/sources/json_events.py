"""JSON of any size, as a stream of events."""

from collections.abc import Iterable, Iterator
from typing import Any

import ijson

Event = tuple[str, Any]
BadJson = ijson.JSONError
_STEP = 64 * 1024


def events_of(chunks: Iterable[bytes], is_whole: bool = True) -> Iterator[Event]:
    """Raises `BadJson` after the last event that could be read. Several values may follow each other."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), _STEP):
                parser.send(chunk[start : start + _STEP])
                yield from events
                events.clear()
        if is_whole:
            parser.close()
    except (BadJson, ValueError) as error:
        yield from events
        raise BadJson from error
    yield from events
