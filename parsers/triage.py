"""Lets through only what a job printed. It works on stored logs too, and sees all the uploads of a diagnosis."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from parsers.facts import Mark
from parsers.lines import Line
from parsers.posts import LARGEST_POST, Post, post_in
from parsers.sources import HEAD_BYTES, Intake, Log, Stream, not_a_log

_MOST_SOURCE_BYTES = 64 * 1024**2
_MOST_NOTES = 64
_NAMED_A_NOTE = re.compile(r"(?i)\.(?:md|markdown)\b|notes?\b")


class Triage:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._posts: dict[str, Post] = {}
        self._source_bytes = 0
        self.sources: dict[str, bytes] = {}  # Python's, by name.

    def logs(self, documents: Iterable[Log]) -> Iterator[Log]:
        """Beside logs, a page of prose is someone's notes. Alone, it is a post about the job."""
        notes: dict[str, Post] = {}
        has_logs = False
        for document in documents:
            name, text = document.name, Stream(document.chunks)
            data = text.peek(LARGEST_POST)
            if kind := not_a_log(name, data[:HEAD_BYTES]):
                self._set_aside(name, kind, text)
            elif len(data) == LARGEST_POST or not (post := post_in(data)):
                has_logs = True
                yield Log(name, iter(text))
            elif _is_a_note(name, post) and len(notes) < _MOST_NOTES:
                notes[name] = post
            else:
                has_logs = True
                yield self._log_of(name, post)
        for name, post in notes.items():
            if has_logs:
                self._intake.skip(name, "it is someone's notes, not a log")
            else:
                yield self._log_of(name, post)

    def _set_aside(self, name: str, kind: str, text: Stream) -> None:
        self._intake.skip(name, f"it is {kind}, not a log")
        if name.endswith(".py") and self._source_bytes < _MOST_SOURCE_BYTES:
            self.sources[name] = text.read()
            self._source_bytes += len(self.sources[name])

    def _log_of(self, name: str, post: Post) -> Log:
        self._posts[name] = post
        return Log(name, iter(["\n".join(post.lines).encode()]))

    def excerpts(self, lines: Sequence[Line]) -> Iterator[Mark]:
        """A mark where each stretch of a post's output begins. Its commands are not the script's own lines."""
        for name, post in self._posts.items():
            own = [line for line in lines if line.file == name]
            for line in (line for line in own if line.number in post.commands):
                line.kind = "launcher"
            for excerpt in post.excerpts:
                index = bisect_left(own, excerpt.first_line, key=lambda line: line.number or 0)
                tag = "pasted-part" if excerpt.is_a_part else "pasted-launch" if excerpt.is_launch else "pasted"
                yield from (Mark(line=line, kind="excerpt", tag=tag) for line in own[index : index + 1])


def _is_a_note(name: str, post: Post) -> bool:
    output = sum(map(bool, post.lines))
    return bool(_NAMED_A_NOTE.search(name.rpartition("/")[2])) or (post.prose > 2 and 2 * post.prose > output)
