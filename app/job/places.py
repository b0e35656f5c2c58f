"""Where a line comes from: the narrowest stream that may hold a whole node, and what a file's path gives away."""

import re
from functools import lru_cache
from typing import NamedTuple

from parsers.lines import Speaker

_LOG_DIR = re.compile(r"(?:^|(.*)/)attempt_(\d{1,4})/(\d{1,4})/[^/]+$")
_RANK_IN_PATH = re.compile(r"(?i)(?<![a-z])(?<!local.)(?<!node.)(?:global.?)?rank[_.=-]?(\d{1,7})(?!\d)")
_LAST_NUMBER = re.compile(r"(\d{1,7})\D*$")
_ENDINGS = re.compile(r"(?:[._-](?:std)?(?:out|err)|\.(?:log|txt|json|gz|bz2|xz|zst|[oe]\d+))+(?= \(\d+\)$|$)")


class PathFacts(NamedTuple):
    source: str  # The same for a job's .out and .err, and for all of one node's --log-dir tree.
    attempt: int | None = None
    local_rank: int | None = None
    rank: int | None = None
    number: int | None = None  # The last number in the file's name, whatever it may count.


@lru_cache(maxsize=4096)
def path_facts(file: str) -> PathFacts:
    if tree := _LOG_DIR.search(file):
        return PathFacts(tree[1] or "log-dir", int(tree[2]), int(tree[3]))
    source = _ENDINGS.sub("", file)
    ranks = _RANK_IN_PATH.findall(file)
    number = _LAST_NUMBER.search(re.sub(r" \(\d+\)$", "", source).rpartition("/")[2])
    return PathFacts(source, None, None, int(ranks[-1]) if ranks else None, int(number[1]) if number else None)


def place_of(speaker: Speaker) -> str:
    if speaker.task is not None:
        return place_of_task(speaker.task)
    return speaker.node or path_facts(speaker.file).source


def place_of_task(task: int) -> str:
    return f"task {task}"


def local_rank_of(speaker: Speaker) -> int | None:
    return path_facts(speaker.file).local_rank if speaker.local_rank is None else speaker.local_rank


def host_in_path(file: str, hosts: set[str]) -> str | None:
    """The longest known host that the path spells out between separators."""
    cuts = [0, *(match.end() for match in re.finditer(r"[/._ -]", file))][-24:]
    ends = [*(match.start() for match in re.finditer(r"[/._ -]", file)), len(file)][-24:]
    return max((file[cut:end] for cut in cuts for end in ends if file[cut:end] in hosts), key=len, default=None)
