"""The lines of Python's tracebacks."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Literal

from parsers.facts import Fact, Stop
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor


@dataclass(kw_only=True, slots=True, eq=False)
class TracebackPart(Fact):
    kind: Literal["start", "ignored", "link", "frame", "exception"]
    continues: bool = False
    file: str = ""
    number: int = 0
    function: str = ""
    type: str = ""
    message: str = ""
    lead: str = ""


# An anchor for any dotted name would double the time of the whole scan.
_OTHER_ENDINGS = (
    "Failed|Failure|Exceeded|Denied|Unsupported|Invalid|Missing|Exists|Unavailable|Aborted|Disconnected|Read|Expired"
)
_TYPE = (
    r"(?:[a-zA-Z_][\w.]{0,150}\.)?(?:_?[A-Z]\w{0,60})?(?:Error|Exception|Interrupt|NotFound|Timeout(?=: |$)(?<=\wTimeout))(?:\(\w+\))?"
    r"|(?:[a-z_]\w{0,40}\.){1,8}[A-Z][a-z]\w{2,60}(?=: )|StopIteration|SystemExit|_?queue\.(?:Empty|Full)|socket\.(?:timeout|gaierror)|bdb\.BdbQuit|cv2\.error"
)

_ANY_EXCEPTION = re.compile(r"(?P<type>(?:[\w<>]+\.)*_?[A-Z]\w+)(?:: (?P<message>.{0,600})|$)")
_SEVERAL_WORDS = re.compile(r"\.|[a-z][A-Z]")
_LINES_LOOKED_AT = 64


def with_any_exception(parts: Sequence[TracebackPart], lines: Sequence[Line]) -> list[TracebackPart]:
    """An exception may have any name. It is the first line below its frames that is not indented."""
    found = list(parts)
    streams: dict[object, list[TracebackPart]] = defaultdict(list)
    for part in parts:
        streams[part.line.speaker.stream].append(part)
    for own in streams.values():
        has_start = False
        for part, following in zip_longest(own, own[1:]):
            has_start = part.kind == "start" or (has_start and part.kind == "frame")
            if has_start and part.kind == "frame" and not (following and following.kind in ("frame", "exception")):
                found += _exception_below(part.line, lines)
    return sorted(found, key=lambda part: part.line.position) if len(found) > len(parts) else found


def _exception_below(frame: Line, lines: Sequence[Line]) -> Iterator[TracebackPart]:
    start, source = bisect_right(lines, frame.position, key=lambda line: line.position), ""
    for line in lines[start : start + _LINES_LOOKED_AT]:
        if line.speaker.stream != frame.speaker.stream:
            continue
        if line.body.startswith("  "):
            source += line.body
            continue
        match = _ANY_EXCEPTION.match(line.body)
        if match and (_SEVERAL_WORDS.search(match["type"]) or f"raise {match['type']}" in source):
            line.kind = "library"
            highlight = line.body_start, line.body_start + match.end()
            yield TracebackPart(
                line=line, highlight=highlight, kind="exception", type=match["type"], message=match["message"] or ""
            )
        return


PATTERNS = [
    Pattern(
        partial(TracebackPart, kind="start"),
        ["Traceback (most recent call last)", "terminated with the following error"],
        r"(?P<continues>Original )?Traceback \(most recent call last\)|-- Process (?P<local_rank>\d+) terminated with the following error",
        {"Traceback (most recent call last):": {"continues": False}, "Original Traceback (most recent call last):": {"continues": True}, "-- Process 3 terminated with the following error:": {"local_rank": 3}},
        numbered=True,
    ),
    Pattern(
        partial(TracebackPart, kind="ignored"),
        ["Exception ignored ", "--- Logging error ---"],
        r"Exception ignored (?:in|on|while)|--- Logging error ---",
        {"Exception ignored in: <function _MultiProcessingDataLoaderIter.__del__ at 0x7f>": {}},
    ),
    Pattern(
        partial(TracebackPart, kind="link"),
        ["During handling of the above", "The above exception was the direct"],
        r"During handling of the above exception|The above exception was the direct cause",
        {"During handling of the above exception, another exception occurred:": {}},
    ),
    Pattern(
        partial(TracebackPart, kind="frame"),
        ['", line ', RegexAnchor(r"\.py:\d+ in ")],
        r'File "(?P<file>[^"]{1,400})", line (?P<number>\d+), in (?P<function>[\w<>.]+)|^│ (?P<file__2>\S{1,400}\.py):(?P<number__2>\d+) in (?P<function__2>[\w<>.]+)',
        {'  File "/w/train.py", line 293, in <module>': {"file": "/w/train.py", "number": 293, "function": "<module>"}, "│ /w/train.py:28 in encode     │": {"number": 28, "function": "encode"}},
        near_misses=['  File "/w/train.py", line 88 in decode'],
        numbered=True,
    ),
    Pattern(
        partial(TracebackPart, kind="exception"),
        [RegexAnchor(r"(?:Error|Exception|Interrupt|NotFound)(?:[:(]| *\n)"), "Timeout:", RegexAnchor(r"Timeout *\n"), RegexAnchor(rf"[a-z.](?:{_OTHER_ENDINGS}): "), "StopIteration", "SystemExit", "queue.Empty", "queue.Full", "socket.timeout", "socket.gaierror", "BdbQuit", "cv2.error"],
        rf"^(?P<lead>(?! {{4}}).{{0,200}}?[\s:\]|>])??(?P<highlight>(?P<type>(?!Error:|nccl\w+Error|\w*Warning)(?:{_TYPE}))(?:: ?(?P<message>.{{0,600}})|$))",
        {
            "KeyError: 'class_10'": {"type": "KeyError", "message": "'class_10'", "lead": ""},
            "json.decoder.JSONDecodeError: Unterminated string": {"type": "json.decoder.JSONDecodeError"},
            "12.5s\t77\t[rank0]: StopIteration": {"type": "StopIteration", "lead": "12.5s\t77\t[rank0]:"},
        },
        near_misses=["Test Error: ", "    raise ChildFailedError(", "ncclInternalError: Internal check failed.", "    except KeyError:"],
    ),
    Pattern(partial(Stop, tag="job-cancelled", signal=2), ["KeyboardInterrupt"], r"(?<!except )(?<!raise )KeyboardInterrupt(?::? *$|, attempting)", {"KeyboardInterrupt": {}}),
]  # fmt: skip
