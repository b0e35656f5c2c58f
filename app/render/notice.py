"""A failure as a short message for a chat, a mail or a webhook."""

import re
from typing import NamedTuple

from app.render import phrases
from app.render.memory import Repeats, remembered
from app.render.quoting import printable
from app.report import Report
from app.wording import shortened

# Chats have no common way to escape, so what makes a mention, a link or a tag gives way to its look-alike.
_LOOK_ALIKES = {"@": "＠", "<": "‹", ">": "›", "](": "] (", "://": "[:]//", "www.": "www[.]", "&": "＆"}  # noqa: RUF001
_LIVE = re.compile("|".join(map(re.escape, _LOOK_ALIKES)), re.IGNORECASE)
_LONGEST_LINE = 400


class Notice(NamedTuple):
    title: str
    body: str


def notice_of(report: Report, name: str | None, seen: Repeats | None, link: str) -> Notice:
    verdict = report.verdict
    lines = [verdict.summary]
    for heading, text, command in (*remembered(None, seen, verdict.step), *phrases.answers(report)):
        # A command that had to be changed would no longer run.
        lines += [f"{heading}: {text}", *([command] if command and command == _inert(command) else [])]
    lines.append(f"Cause: {verdict.cause}, {verdict.confidence} confidence")
    return Notice(_inert(f"{name or 'A job'} failed"), "\n".join([*map(_inert, lines), link]))


def _inert(text: str) -> str:
    return _LIVE.sub(lambda live: _LOOK_ALIKES[live[0].lower()], shortened(printable(text), _LONGEST_LINE))
