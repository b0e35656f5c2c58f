"""Decides which prefixes and files stand for one process, and which numbers in them are global ranks.

An srun label is a rank with one task per GPU and a node with one torchrun per task; a pod or a file may hold one
process or eight. Only the company that a label keeps can tell.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from app.job.index import FactIndex, group_by
from app.job.places import local_rank_of, path_facts, place_of
from parsers.facts import Exit, Stack
from parsers.lines import Speaker

Stream = tuple[str, Hashable, Hashable]  # Its kind, the family in which it is judged, and its own name.


class Streams:
    def __init__(self, speakers: Sequence[Speaker], facts: FactIndex, world_size: int | None) -> None:
        launchers = {fact.line.speaker for fact in facts.by("launcher")}
        self.launcher_places = {place_of(speaker) for speaker in launchers}
        self._under_srun = any(fact.host for fact in facts.by("scheduler")) or any(exit.tasks for exit in facts(Exit))
        self._said_limit = world_size or _plausible_limit(speakers)
        self.said_is_local = self._is_said_local(speakers)
        self._engine_ranks = _ranks_of_an_engine(speakers)
        self._streams = {speaker: _streams(speaker) for speaker in speakers}
        self._ranks: dict[Stream, set[int]] = defaultdict(set)
        pids: dict[Stream, set[tuple[str | None, int]]] = defaultdict(set)
        crowded: set[Stream] = set()
        for answer in facts.tagged("introduction: learnt"):
            for stream in self._streams[answer.line.speaker]:
                self._ranks[stream].add(answer.rank or 0)
        for speaker in speakers:
            rank = self.stated_rank(speaker)
            for depth, stream in enumerate(self._streams[speaker]):
                ranks, own_pids = self._ranks[stream], pids[stream]
                if rank is not None:
                    ranks.add(rank)
                if speaker.pid:
                    own_pids.add((speaker.host, speaker.pid))
                if speaker in launchers or (
                    depth and stream[0] in ("task", "node") and local_rank_of(speaker) is not None
                ):
                    crowded.add(stream)
        crowded.update(stream for stream in pids if len(pids[stream]) > 1 or len(self._ranks[stream]) > 1)
        crowded.update(c for c, ranks in self._ranks.items() if c[0] == "task" and ranks - {c[2]})
        self._shared_families = {stream[:2] for stream in crowded}
        self._shared_families |= {("local", place) for place in _places_with_several_nodes(facts)}
        self._file_ranks = _ranks_of_dumps(facts, world_size)
        self._file_ranks |= self._ranks_of_siblings(world_size)
        self._single = self._single_process_streams(speakers, pids)

    def stated_rank(self, speaker: Speaker) -> int | None:
        """The global rank that the line itself gives."""
        if speaker.rank is not None:
            return speaker.rank
        if speaker.mpi_rank is not None and not self.launcher_places:
            return speaker.mpi_rank
        said = speaker.said_rank
        if speaker.name in self._engine_ranks:
            return self._engine_ranks[speaker.name]
        return said if said is not None and said < self._said_limit and not self.said_is_local else None

    def process_stream(self, speaker: Speaker) -> tuple[Stream, int | None] | None:
        """The speaker's stream, if only one process writes to it, with the rank that the stream's name gives."""
        for stream in self._streams[speaker]:
            if stream in self._single:
                if stream[0] == "task":
                    return stream, speaker.task
                named = self._file_ranks.get(speaker.file, path_facts(speaker.file).rank)
                return stream, named if stream[0] == "file" and not self._ranks[stream] else None
        return None

    @property
    def tasks_are_ranks(self) -> bool:
        return any(stream[0] == "task" for stream in self._single)

    def _is_said_local(self, speakers: Sequence[Speaker]) -> bool:
        """Scripts often print their local rank as "rank", and then every node has a rank 0."""
        return len({place_of(speaker) for speaker in speakers if speaker.said_rank == 0} & self.launcher_places) > 1

    def _ranks_of_siblings(self, world_size: int | None) -> dict[str, int | None]:
        """If worker-0.log is rank 0's and worker-1.log is rank 1's, then worker-2.log is rank 2's.

        So it is too if there is one such file for each of the job's ranks.
        """
        size = world_size or max((rank + 1 for ranks in self._ranks.values() for rank in ranks), default=0)
        files = [stream for stream in self._ranks if stream[0] == "file"]
        ranks: dict[str, int | None] = {}
        for siblings in group_by(files, lambda stream: re.sub(r"\d+", "", str(stream[2]))):
            numbers = {stream: path_facts(str(stream[2])).number for stream in siblings}
            heard = [stream for stream in siblings if self._ranks[stream]]
            alone = all(stream[:2] not in self._shared_families for stream in siblings)
            is_one_each = len(siblings) == size > 2 and set(numbers.values()) == set(range(size))
            if (
                alone
                and (len(heard) > 1 or is_one_each)
                and all(self._ranks[stream] == {numbers[stream]} for stream in heard)
            ):
                ranks |= {str(stream[2]): number for stream, number in numbers.items()}
        return ranks

    def _single_process_streams(
        self, speakers: Sequence[Speaker], pids: dict[Stream, set[tuple[str | None, int]]]
    ) -> set[Stream]:
        alone = [stream for stream in self._ranks if stream[:2] not in self._shared_families]
        single = {stream for stream in alone if stream[0] in ("worker", "name", "local")}
        tasks = [stream for stream in alone if stream[0] == "task"]
        # A few numbered lines in an unlabelled log are a list, not labels.
        if (
            self._under_srun
            or any(self._ranks[task] or pids[task] for task in tasks)
            or 2 * sum(s.task is not None for s in speakers) >= len(speakers)
        ):
            single.update(tasks)
        for kind in ("node", "file"):
            known = [c for c in alone if c[0] == kind and (self._ranks[c] or pids[c])]
            if len({(*self._ranks[c], *pids[c])[0] for c in known}) > 1:
                single.update(known)
        named = (c for c in alone if c[0] == "file" and path_facts(str(c[2])).rank is not None)
        return single | set(named) | {("file", file, file) for file in self._file_ranks}


def _streams(speaker: Speaker) -> list[Stream]:
    """Narrowest first."""
    streams: list[Stream] = []
    if speaker.worker_pid is not None:
        streams.append(("worker", (place_of(speaker), speaker.worker_pid), speaker.worker_pid))
    elif speaker.name:
        streams.append(("name", (place_of(speaker), speaker.name), speaker.name))
    if (local_rank := local_rank_of(speaker)) is not None:
        streams.append(("local", place_of(speaker), local_rank))
    if speaker.task is not None:
        streams.append(("task", None, speaker.task))
    elif speaker.node:
        streams.append(("node", None, speaker.node))
    return [*streams, ("file", speaker.file, speaker.file)]


def _ranks_of_an_engine(speakers: Sequence[Speaker]) -> dict[str | None, int]:
    """An engine names its workers by their tensor-parallel rank, which is global where no two share one."""
    names = {speaker.name for speaker in speakers if speaker.name}
    ranks: dict[str | None, int] = {
        name: int(match[1]) for name in names if (match := re.search(r"(?<![A-Z])TP(\d{1,6})", name))
    }
    is_staged = any(re.search(r"(?<![A-Z])PP\d", name) for name in names)
    return {} if is_staged or len(set(ranks.values())) < len(ranks) else ranks


def _places_with_several_nodes(facts: FactIndex) -> list[str]:
    """Where launchers share an unlabelled log, each local rank's prefix stands for a process on every node."""
    hosts: dict[str, set[str | None]] = defaultdict(set)
    for entry in (exit for exit in facts(Exit) if exit.by == "launcher"):
        hosts[place_of(entry.line.speaker)].add(entry.host)
    return [place for place in hosts if len(hosts[place] - {None}) > 1]


def _plausible_limit(speakers: Sequence[Speaker]) -> int:
    """Without a world size, a lone "rank=64" is more likely a LoRA setting than a process."""
    said = {speaker.said_rank for speaker in speakers if speaker.said_rank is not None}
    return max([2 * len(said) + 6, *(speaker.rank + 1 for speaker in speakers if speaker.rank is not None)])


def _ranks_of_dumps(facts: FactIndex, world_size: int | None) -> dict[str, int | None]:
    """Files that are one process's dump, with the rank in their names. Neither kind of dump has one inside."""
    recordings = {fact.line.file for fact in facts.tagged("recorder")}
    pids: dict[str, set[int | None]] = defaultdict(set)
    for stack in facts(Stack):
        pids[stack.line.file].add(stack.pid)
    others = {fact.line.file for fact in facts.all if not isinstance(fact, Stack)} if pids else set()
    stacks = [
        file for file in pids if len(pids[file]) == 1 and (file not in others or path_facts(file).rank is not None)
    ]
    numbers = [path_facts(file).number for file in stacks]
    # Numbers that repeat are local ranks, and large ones are pids.
    numbered = len(set(numbers)) == len(numbers) > 1 and all(
        (n or 0) < (world_size or 2 * len(numbers)) for n in numbers
    )
    ranks: dict[str, int | None] = {}
    for file in [*recordings, *stacks]:
        path = path_facts(file)
        ranks[file] = path.number if path.rank is None and (numbered or file in recordings) else path.rank
    return ranks
