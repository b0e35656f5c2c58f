"""Lines two ranks up by what they printed, and finds where they part."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from app.render.quoting import gist
from app.report import Attempt, Lane

_VARIABLE = re.compile(r"\w*\d\w*|\s+")
# Ranks share these numbers, which keeps one round of a loop from being paired with another.
_COUNTER = re.compile(
    r"(?i)(?:step|iter\w*|epoch|batch|SeqNum|NumelIn|TensorShape)\W{0,3}(\d+)|(?<!rank)[ \[](\d+)/\d{2,}"
)
_GROUP = re.compile(r"^group [^:]*: ")
_JUDGED = 400
_LONGEST_TRACEBACK = 200
_SHARED_SHOWN = 3
_APART_SHOWN = 5


class Entry(NamedTuple):
    """A line, a frame or a collective."""

    text: str
    file: str | None = None
    number: int | None = None
    severity: str = "info"


class Tail(NamedTuple):
    """The last lines of a rank in one file."""

    entries: Sequence[Entry]
    is_cut: bool = False  # It may have printed more before them.


class Block(NamedTuple):
    is_shared: bool
    own: Sequence[Entry]
    peer: Sequence[Entry]


@dataclass
class Contrast:
    title: str
    earlier: list[Block]
    lead_in: list[Block]  # The last that they share before they part.
    later: list[Block]


def has_something_to_compare(lane: Lane) -> bool:
    return lane.rank is not None and bool(
        lane.stack or lane.collectives or any(m.kind == "last-line" for m in lane.moments)
    )


def healthy_peer(attempt: Attempt, lane: Lane) -> Lane | None:
    """The nearest rank that went the way of most others, and left the same kinds of evidence."""
    peers = [peer for peer in attempt.lanes if peer is not lane and has_something_to_compare(peer)]
    sizes, groups = Counter(peer.story for peer in peers), _groups_of(lane)

    def unfitness(peer: Lane) -> tuple[int, ...]:
        lacks = bool(lane.stack and not peer.stack) + len(groups - _groups_of(peer))
        # Rank 0 prints much that nobody else does.
        return peer.role != "rank", lacks, -sizes[peer.story], peer.rank == 0, abs((peer.rank or 0) - (lane.rank or 0))

    return min(peers, key=unfitness, default=None)


def _groups_of(lane: Lane) -> set[str]:
    return {"".join(_GROUP.findall(call)) for call in lane.collectives}


def paired_files(own: Sequence[str], peer: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """A shared file with itself, and a rank's own with the peer's whose name differs only in numbers."""
    left = [name for name in peer if name not in own]
    for name in own:
        alike = [name] if name in peer else [other for other in left if _shape(other) == _shape(name)]
        alike = alike or [
            other for other in left if _shape(PurePosixPath(other).name) == _shape(PurePosixPath(name).name)
        ]
        alike = alike or (left if len(own) == len(peer) == 1 else [])
        left = [other for other in left if other not in alike[:1]]
        yield name, next(iter(alike), None)
    yield from ((None, name) for name in left)


def of_lines(title: str, own_tail: Tail, peer_tail: Tail, lanes: Sequence[Lane]) -> Contrast:
    """They part at their last difference before either one's trouble: what follows is only how each one ended."""
    own, peer = own_tail.entries, peer_tail.entries
    own_keys, peer_keys = ([_template(entry.text) for entry in side] for side in (own, peer))
    opcodes = SequenceMatcher(None, own_keys, peer_keys, autojunk=False).get_opcodes()
    # What precedes the other's first line that was read is no difference.
    if opcodes[1:] and {"insert": own_tail.is_cut, "delete": peer_tail.is_cut}.get(opcodes[0][0]):
        del opcodes[0]
    own_end, peer_end = (_before_trouble(side, lane) for side, lane in zip((own, peer), lanes, strict=False))
    differences = [(at, i, j) for at, (tag, i, _, j, _) in enumerate(opcodes) if tag != "equal"]
    in_time = [at for at, i, j in differences if i <= own_end and j <= peer_end]
    parting = next(iter(in_time[-1:] or [at for at, *_ in differences]), None)
    if parting is not None:
        # What one of them printed all along, as rank 0 does, is not where they part.
        tag, i, i_end, j, j_end = opcodes[parting]
        late_i, late_j = max(min(i_end, own_end) - _APART_SHOWN, i), max(min(j_end, peer_end) - _APART_SHOWN, j)
        if (late_i > i) != (late_j > j) and (j >= min(j_end, peer_end) or i >= min(i_end, own_end)):
            opcodes[parting : parting + 1] = [(tag, i, late_i, j, late_j), (tag, late_i, i_end, late_j, j_end)]
            parting += 1
    return _parted(title, own, peer, opcodes, parting)


def of_sequences(title: str, own: Sequence[str], peer: Sequence[str]) -> Contrast:
    """For stacks, outermost first, and for collectives: they part at their first difference."""
    own_keys, peer_keys = ([_GROUP.sub("", text) for text in side] for side in (own, peer))
    opcodes = SequenceMatcher(None, own_keys, peer_keys, autojunk=False).get_opcodes()
    parting = next((at for at, (tag, *_) in enumerate(opcodes) if tag != "equal"), None)
    return _parted(title, list(map(Entry, own)), list(map(Entry, peer)), opcodes, parting)


def _parted(
    title: str,
    own: Sequence[Entry],
    peer: Sequence[Entry],
    opcodes: Sequence[tuple[str, int, int, int, int]],
    parting: int | None,
) -> Contrast:
    blocks = [Block(tag == "equal", own[i:i_end], peer[j:j_end]) for tag, i, i_end, j, j_end in opcodes]
    earlier, later = (blocks, []) if parting is None else (blocks[:parting], blocks[parting:])
    if not (earlier and earlier[-1].is_shared):
        return Contrast(title, earlier, [], later)
    last, cut = earlier.pop(), -_SHARED_SHOWN
    earlier += [Block(True, last.own[:cut], last.peer[:cut])] if last.own[:cut] else []
    return Contrast(title, earlier, [Block(True, last.own[cut:], last.peer[cut:])], later)


def _before_trouble(entries: Sequence[Entry], lane: Lane) -> int:
    """Where the message or the traceback of its first error begins."""
    places = {(moment.file, moment.line) for moment in lane.moments if moment.kind in ("error", "timeout")}
    end = next((at for at, entry in enumerate(entries) if (entry.file, entry.number) in places), len(entries))
    if end == len(entries):
        return end
    heads = (at for at in reversed(range(end)[-_LONGEST_TRACEBACK:]) if "Traceback (" in entries[at].text)
    return next(heads, end)


def _template(text: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    words = gist(text)[:_JUDGED]
    return _shape(words), tuple(_COUNTER.findall(words)[:3])


def _shape(text: str) -> str:
    return _VARIABLE.sub("", text)
