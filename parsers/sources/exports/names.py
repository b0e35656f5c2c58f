"""What stores and loggers call a record's fields, the likeliest first, in lower case and without punctuation."""

import re
from functools import lru_cache

SURE_MESSAGES = ("raw", "textpayload", "message", "msg", "log", "shortmessage", "logmessage", "logentry")
MESSAGES = (*SURE_MESSAGES, "body", "content", "line", "text", "event")  # A data set has these too, but no times.
TRACEBACKS = ("excinfo", "exctext", "exception", "stacktrace", "traceback")
TIMES = (
    *("tsns", "timeunixnano", "sourcerealtimetimestamp", "realtimetimestamp", "timestamp", "time", "ts", "asctime"),
    *("date", "datetime", "timegenerated", "created", "lasttimestamp", "observedtimeunixnano", "t"),
)
RANKS = ("globalrank", "rank")
# A source is named by one of each of these that it has.
PLACES = ("podname", "pod", "logstreamname", "logstream", "hostname", "host", "nodename", "node", "instanceid")
PROGRAMS = ("containername", "container", "syslogidentifier", "filepath", "filename", "source")
# These say nothing of the job, even where only some records have them.
METADATA = re.compile(
    r"level|severity|priority|facility|offset|line(?:no|number)?$|^[pt]id$|^process|thread|flags|^dropped|^trace|^span"
    r"|ingest|receive|observed|^version$|^v$|^score$|^sort$|^logger|^name$|^module$|^func|cursor|(?:event|insert)id|^id$"
)


@lru_cache(maxsize=4096)
def leaf(path: str) -> str:
    """The last part of a path, with the one before it where it is only `name` or `path`."""
    parts = [re.sub(r"[\W_]", "", part) for part in path.lower().split(".")]
    return "".join(parts[-2:] if parts[-1] in ("name", "path") else parts[-1:]).removesuffix("utc")
