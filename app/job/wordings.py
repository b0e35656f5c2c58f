"""What a line says, less all that differs from one run to the next: numbers, paths, ids, dates and hosts."""

import re
from collections.abc import Collection

_LONGEST = 300
_TOKEN = re.compile(r"[\w./\\@~-]+")
_PASSING = re.compile(r"[\d/\\]|^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)$")
_LOGGER = re.compile(
    r"(?:\[[^\]]{0,200}\]:? ?|[\d/:,. |-]{8,40}|[IWEF]\d{4} [\d:.]{8,26} [^\]]{0,120}\] |>> "
    r"|(?:[\w.]{1,60} [-|] )?(?:INFO|DEBUG|WARNING)\b(?: *[-|] [\w.:<>]{1,80} [-|]|:[\w.]{1,80}:| *[-|:])? ?"
    r"|[\w.-]{1,60}:\d+:\d+ \[\d+\] (?:\S{1,80}:\d+ )?|\S{1,300}\.py:\d+: (?=\w*Warning)){1,8}"
)


def message_of(body: str) -> str:
    """What follows a logger's own fields. Its indentation stays."""
    logger = _LOGGER.match(body)
    return body[logger.end() if logger and logger[0].strip() else 0 :].rstrip()


def wording_of(text: str, hosts: Collection[str] = ()) -> str:
    text = message_of(text)
    tokens = (token.strip(".-~@") for token in _TOKEN.findall(text[:_LONGEST]))
    words = [token for token in tokens if token and not _PASSING.search(token) and token.partition(".")[0] not in hosts]
    # The cut may have split the last.
    return " ".join(words[:-1] if len(text) > _LONGEST else words)
