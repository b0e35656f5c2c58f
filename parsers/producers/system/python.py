"""The lines of Python's tracebacks."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from parsers.facts import Fact, Stop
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
        ['", line '],
        r'File "(?P<file>[^"]{1,400})", line (?P<number>\d+), in (?P<function>[\w<>.]+)',
        {'  File "/w/train.py", line 293, in <module>': {"file": "/w/train.py", "number": 293, "function": "<module>"}},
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
